"""For spark-submit; the options are those of `spark-bovw encode`."""

import sys

from spark_bovw.cli import main

main(["encode", *sys.argv[1:]])
