"""For spark-submit; the options are those of `spark-bovw publish`."""

import sys

from spark_bovw.cli import main

main(["publish", *sys.argv[1:]])
