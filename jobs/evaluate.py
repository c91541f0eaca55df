"""For spark-submit; the options are those of `spark-bovw evaluate`."""

import sys

from spark_bovw.cli import main

main(["evaluate", *sys.argv[1:]])
