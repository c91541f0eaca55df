"""The values of the column `label_source`, the best first. It is null where there is no label."""

TABLE = "table"
ARCHIVE = "archive"
PREDICTED = "predicted"
