"""For spark-submit; the options are those of `spark-bovw weights`."""

import sys

from spark_bovw.cli import main

main(["weights", *sys.argv[1:]])
