"""Parts: the tiles, frames and pages of a larger file, each of which counts as an image.

That file is the part's *source*. A part's name says all that is needed to read it, so no setting
changes what a stored id means.
"""
