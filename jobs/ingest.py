"""For spark-submit; the options are those of `spark-bovw ingest`."""

import sys

from spark_bovw.cli import main

main(["ingest", *sys.argv[1:]])
