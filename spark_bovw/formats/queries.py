"""The output of a query in format 2, which kept an unfinished job's steps in the table's folder."""

from spark_bovw.storage.location import Location


def remove_old_steps(table: Location) -> None:
    (table / "_stages").delete()
