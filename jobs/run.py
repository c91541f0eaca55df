"""For spark-submit; the options are those of `spark-bovw run`."""

import sys

from spark_bovw.cli import main

main(["run", *sys.argv[1:]])
