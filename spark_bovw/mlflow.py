"""An MLflow flavour, with pyfunc. It needs the `mlflow` extra.

A saved model holds its files, a copy of this package, and the versions of the libraries that it
was saved with. So it loads where spark-bovw is not installed.
"""

import platform
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from copy import copy
from importlib.metadata import PackageNotFoundError, requires, version
from pathlib import Path
from typing import Any

import pandas as pd

from spark_bovw.api.arguments import Place
from spark_bovw.api.model import ROW, Model
from spark_bovw.engine.choice import is_in_spark_task
from spark_bovw.errors import InputError, needing

with needing("mlflow"):
    import mlflow
    import yaml
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, DataType, Schema
    from mlflow.types.schema import Array
    from packaging.requirements import Requirement

__all__ = ["FLAVOR_NAME", "get_default_pip_requirements", "load_model", "log_model", "save_model"]

FLAVOR_NAME = "spark_bovw"

_IMAGE = "content"  # as Spark's binaryFile source names it
_DATA = "model"
_CODE = "code"


def save_model(
    model: Model | Place,
    path: str | Path,
    *,
    mlflow_model: Any = None,
    extra_pip_requirements: Sequence[str] = (),
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Write a model, or the model in a folder, to a new or empty local folder."""
    folder = Path(path)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; give save_model a new folder")
    saved = copy(_loaded(model))  # Saving would move the caller's model to the new folder.
    saved.save(folder / _DATA)
    shutil.copytree(
        Path(__file__).parent,
        folder / _CODE / FLAVOR_NAME,
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    requirements = [*get_default_pip_requirements(saved), *extra_pip_requirements]
    _write_environment(folder, requirements)
    description = mlflow_model or mlflow.models.Model()
    description.signature = _signature(saved)
    description.metadata = metadata or description.metadata
    description.add_flavor(FLAVOR_NAME, data=_DATA, model_id=saved.model_id)
    mlflow.pyfunc.add_to_model(
        description,
        loader_module=__name__,
        data=_DATA,
        code=_CODE,
        conda_env="conda.yaml",
        python_env="python_env.yaml",
    )
    description.save(str(folder / "MLmodel"))


def log_model(
    model: Model | Place,
    artifact_path: str | None = None,
    *,
    name: str | None = None,
    registered_model_name: str | None = None,
    **options: Any,
) -> Any:
    """Log a model to the active MLflow run, with the settings and figures of the run that made it.

    Returns MLflow's `ModelInfo`. Other `options` go to MLflow's `Model.log`, or to `save_model`.
    """
    loaded = _loaded(model)
    lineage = loaded.lineage
    settings = dict(_flattened(lineage.settings or {}))
    figures = {key: value for key, value in (lineage.figures or {}).items() if value is not None}
    with nullcontext() if mlflow.active_run() else mlflow.start_run():
        logged = mlflow.models.Model.log(
            artifact_path=None,
            name=name or artifact_path or _DATA,
            flavor=sys.modules[__name__],
            registered_model_name=registered_model_name,
            params=settings | options.pop("params", {}),
            model=loaded,
            **options,
        )
        mlflow.log_metrics(figures, model_id=logged.model_id)
        # MLflow refuses to change a run's parameter, and the run may hold an earlier model's.
        earlier = mlflow.get_run(logged.run_id).data.params
        mlflow.log_params({key: value for key, value in settings.items() if key not in earlier})
    return logged


def load_model(model_uri: str, dst_path: str | None = None) -> Model:
    """Load a `spark_bovw.Model` from a path, or from a URI such as `models:/scenes@champion`."""
    folder = Path(mlflow.artifacts.download_artifacts(str(model_uri), dst_path=dst_path))
    flavour = mlflow.models.Model.load(folder).flavors.get(FLAVOR_NAME)
    if flavour is None:
        raise InputError(f"{model_uri} is an MLflow model, but not one of spark-bovw")
    return Model.load(folder / flavour["data"])


def get_default_pip_requirements(model: Model | None = None) -> list[str]:
    """The installed versions of MLflow, of our dependencies, and of the extras that read images."""
    extras = ["", "dicom", "heic"]
    if model is None or model.needs_network:
        extras.append("network")
    pins = [f"mlflow=={mlflow.__version__}"]
    for needed in map(Requirement, requires("spark-bovw") or ()):
        if needed.marker is None or any(needed.marker.evaluate({"extra": e}) for e in extras):
            with suppress(PackageNotFoundError):
                pins.append(f"{needed.name}=={version(needed.name)}")
    return pins


class _Pyfunc:
    def __init__(self, model: Model) -> None:
        self._model = model

    def get_raw_model(self) -> Model:
        return self._model

    def predict(self, images: pd.DataFrame) -> pd.DataFrame:
        cells = (None if pd.isna(cell) else cell for cell in images[_IMAGE])
        rows = self._model.rows(cells).select(_columns(self._model))
        # JSON has no NaN, so a missing number must be None.
        found = pd.DataFrame(rows.to_pydict(), index=images.index, dtype=object)
        if is_in_spark_task():  # spark_udf would turn a missing text into the word "None".
            return found.fillna(dict.fromkeys(("label", "decision", "reason"), ""))
        return found


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow calls this by its name."""
    return _Pyfunc(Model.load(path))


def _loaded(model: Model | Place) -> Model:
    return model if isinstance(model, Model) else Model.load(model)


def _columns(model: Model) -> list[str]:
    return [name for name in ROW.names if name != "labels" or model.is_tagger]


def _signature(model: Model) -> ModelSignature:
    kinds = {"probability": "double", "novelty": "double", "labels": Array(DataType.string)}
    outputs = [ColSpec(kinds.get(name, "string"), name) for name in _columns(model)]
    return ModelSignature(Schema([ColSpec("binary", _IMAGE)]), Schema(outputs))


def _write_environment(folder: Path, requirements: Sequence[str]) -> None:
    python = platform.python_version()
    for_conda = [f"python={python}", "pip", {"pip": list(requirements)}]
    environments = {
        "conda.yaml": {"channels": ["conda-forge"], "dependencies": for_conda},
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
    }
    (folder / "requirements.txt").write_text("\n".join(requirements) + "\n", "utf-8")
    for name, values in environments.items():
        (folder / name).write_text(yaml.safe_dump(values), "utf-8")


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Settings by their dotted names. MLflow allows few characters in a name, so others go."""
    for key, value in values.items():
        name = prefix + re.sub(r"[^\w -]", "_", key)
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}.")
        else:
            yield name, str(value)
