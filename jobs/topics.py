"""For spark-submit; the options are those of `spark-bovw topics`."""

import sys

from spark_bovw.cli import main

main(["topics", *sys.argv[1:]])
