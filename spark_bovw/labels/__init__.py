"""Labels: the one place that says which label an image has.

A person's answer in a label table outranks the label that the archive gives, which outranks a
prediction. Among tables, the later one wins. Commands ask `known.Labels`, which applies:

    filed.py      the archive's own labels, from its folders, names, sidecar files or manifest
    recorded.py   the labels that a finished run recorded
    overlay.py    label tables
"""
