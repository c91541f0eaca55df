"""For spark-submit; the options are those of `spark-bovw kernels`."""

import sys

from spark_bovw.cli import main

main(["kernels", *sys.argv[1:]])
