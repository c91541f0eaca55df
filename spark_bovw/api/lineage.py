"""Finding where a saved model came from."""

from spark_bovw.queries.review.training import run_of_model
from spark_bovw.storage.location import Location
from spark_bovw.train.lineage import Lineage, published_history


def lineage_of(location: Location, model_id: str) -> Lineage:
    """Take it from the location's history, or else from the run that trained the model."""
    for entry in reversed(published_history(location)):
        if entry.model_id == model_id and entry.lineage.run:
            return entry.lineage
    run = run_of_model(location, model_id, near=())
    if run is None:
        return Lineage()
    figures = run.metrics.figures
    sizes = {"n_train": run.metrics.n_train, "n_test": figures.n_test}
    return Lineage(
        run=str(run.out),
        images=run.images,
        settings=run.settings.plain(),
        figures=figures.shares | sizes,
    )
