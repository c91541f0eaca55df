"""Finding a table of predictions in a folder that the user names."""

from spark_bovw.errors import InputError
from spark_bovw.predict.table import PredictionTable
from spark_bovw.storage.location import SUCCESS, Location
from spark_bovw.storage.tables import files_of
from spark_bovw.train.runs import TEST_PREDICTIONS


def find_predictions(location: Location) -> Location:
    """The table in the folder of `predict`, `run` or `evaluate`; or that table itself."""
    of_predict = PredictionTable(location).folder
    for table in (location / TEST_PREDICTIONS, location):
        if table.name == TEST_PREDICTIONS and table.stat() and not of_predict.stat():
            return table
    for folder in (of_predict, location):
        found = folder.stat()
        if found and found.is_folder and files_of(folder):
            if not (folder / SUCCESS).stat():
                raise InputError(f"{folder} is unfinished; run spark-bovw predict again")
            return folder
    raise InputError(
        f"{location} holds no predictions; predict writes them, as does a run with test images"
    )
