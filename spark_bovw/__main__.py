"""`python -m spark_bovw` is `spark-bovw`."""

from spark_bovw.cli import main

main()
