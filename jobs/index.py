"""For spark-submit; the options are those of `spark-bovw index`."""

import sys

from spark_bovw.cli import main

main(["index", *sys.argv[1:]])
