"""Models on storage: JSON plus plain arrays, never a pickle.

A model's folder holds `model.json`, written last, which names its arrays' file. A published
location holds `models/ID/` for each model, and `published.json`, which names the current one.
"""

import zipfile

from spark_bovw.common.records import to_json
from spark_bovw.common.types import Json
from spark_bovw.common.uris import without_secrets
from spark_bovw.errors import InputError
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.stored_predictor import stored_predictor
from spark_bovw.storage.location import FORMAT, Location, read_versioned
from spark_bovw.storage.ownership import claim
from spark_bovw.train.lineage import (
    Lineage,
    PassedGate,
    Publication,
    not_rolled_back,
    published_history,
    write_history,
)


def save_model(predictor: Predictor, folder: Location) -> None:
    claim(folder, "model")
    name = f"arrays-{predictor.model_id}.npz"
    (folder / name).write_arrays(predictor.arrays())
    header: Json = {"format": FORMAT, "model_id": predictor.model_id, "arrays": name}
    if predictor.usual_images:
        header["usual_images"] = to_json(predictor.usual_images)
    _commit(folder, header | predictor.to_json())


def claim_alone(folder: Location) -> None:
    """Refuse a folder of a run or a published location, as their records would go stale."""
    records = [folder / "run.json", folder / "published.json"]
    if folder.name == "model":
        records.append(folder.parent / "run.json")
    if folder.parent.name == "models":
        records.append(folder.parent.parent / "published.json")
    if any(record.stat() for record in records):
        raise InputError(f"{folder} belongs to a run or is published; choose another folder")


def copy_model(source: Location, target: Location) -> str:
    """Make `target` hold the model in `source`, unless it does. Returns the model's id."""
    claim(target, "model")
    values = read_versioned(source / "model.json")
    for descriptor in values["recipe"]["descriptors"].values():
        if descriptor["kind"] == "network":  # A stored model may have credentials in its source.
            descriptor["source"] = without_secrets(descriptor["source"])
    (source / values["arrays"]).copy_to(target / values["arrays"])
    _commit(target, values)
    return str(values["model_id"])


def load_model(location: Location) -> Predictor:
    folder = find_model(location)
    try:
        values = read_versioned(folder / "model.json")
        return stored_predictor(values, (folder / values["arrays"]).read_arrays())
    except InputError:
        raise
    except (FileNotFoundError, KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"the model in {folder} is incomplete or damaged: {error}") from error


def save_codebooks(codebooks: Codebooks, folder: Location) -> None:
    """The label-free part of a model, in the same form."""
    (folder / "arrays.npz").write_arrays(codebooks.arrays())
    _commit(folder, {"format": FORMAT, "arrays": "arrays.npz", "recipe": codebooks.recipe.plain()})


def load_codebooks(folder: Location) -> Codebooks:
    """Load codebooks from a model's folder, or from one that `save_codebooks` wrote."""
    values = read_versioned(folder / "model.json")
    arrays = (folder / values["arrays"]).read_arrays()
    return Codebooks.from_arrays(Recipe.model_validate(values["recipe"]), arrays)


def find_model(location: Location) -> Location:
    """The folder of the model in a model's folder, a run's folder or a published location."""
    location = location.parent if location.name == "model.json" else location
    if history := published_history(location):
        return location / "models" / history[-1].model_id
    for folder in (location, location / "model"):
        if (folder / "model.json").stat():
            return folder
    raise InputError(f"{location} holds no model: expected model.json, model/ or published.json")


def publish(model: Location, target: Location, lineage: Lineage, gate: PassedGate | None) -> str:
    """Copy a model to a published location, and then make it the current one in one write."""
    claim(target, "published")
    source = find_model(model)
    model_id = copy_model(source, target / "models" / load_model(source).model_id)
    history = published_history(target)
    current = history[-1].model_id if history else None
    if current != model_id:
        entry = Publication(model_id=model_id, replaced=current, lineage=lineage, gate=gate)
        write_history(target, [*history, entry])
    return model_id


def roll_back(target: Location) -> str:
    """Make the model before the current one current again. No model is deleted."""
    history = published_history(target)
    standing = not_rolled_back(history)
    if len(standing) < 2:
        raise InputError(f"{target} has no earlier model to roll back to")
    earlier, current = standing[-2:]
    entry = Publication(
        model_id=earlier.model_id,
        action="rollback",
        replaced=current.model_id,
        lineage=earlier.lineage,
    )
    write_history(target, [*history, entry])
    return earlier.model_id


def _commit(folder: Location, values: Json) -> None:
    """Switch to the new arrays, and drop only those that the folder's last model used."""
    file = folder / "model.json"
    earlier = read_versioned(file) if file.stat() else None
    if earlier != values:
        file.write_json(values)
    if earlier and earlier["arrays"] != values["arrays"]:
        (folder / (folder / earlier["arrays"]).name).delete()
