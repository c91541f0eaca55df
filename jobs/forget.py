"""For spark-submit; the options are those of `spark-bovw forget`."""

import sys

from spark_bovw.cli import main

main(["forget", *sys.argv[1:]])
