"""For spark-submit; the options are those of `spark-bovw predict`."""

import sys

from spark_bovw.cli import main

main(["predict", *sys.argv[1:]])
