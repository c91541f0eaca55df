"""For spark-submit; the options are those of `spark-bovw dictionaries`."""

import sys

from spark_bovw.cli import main

main(["dictionaries", *sys.argv[1:]])
