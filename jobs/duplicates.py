"""For spark-submit; the options are those of `spark-bovw duplicates`."""

import sys

from spark_bovw.cli import main

main(["duplicates", *sys.argv[1:]])
