"""For spark-submit; the options are those of `spark-bovw train`."""

import sys

from spark_bovw.cli import main

main(["train", *sys.argv[1:]])
