"""For spark-submit; the options are those of `spark-bovw audit`."""

import sys

from spark_bovw.cli import main

main(["audit", *sys.argv[1:]])
