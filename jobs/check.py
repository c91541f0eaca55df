"""For spark-submit; the options are those of `spark-bovw check`."""

import sys

from spark_bovw.cli import main

main(["check", *sys.argv[1:]])
