"""For spark-submit; the options are those of `spark-bovw extract`."""

import sys

from spark_bovw.cli import main

main(["extract", *sys.argv[1:]])
