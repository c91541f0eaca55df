"""SigLIP's graphs and tokens against what the transformers library gives."""

import numpy as np
import pytest
import safetensors.numpy

from spark_bovw.common.records import from_json
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.networks import siglip, sources, towers
from spark_bovw.networks.teacher import teacher_files
from spark_bovw.storage.location import Location
from spark_bovw.vision.runtime import open_session
from tests.support.commands import ROOT, TINY, cli, read_csv
from tests.support.images import label_of, write_folder
from tests.support.servers import BUILD
from tools.siglip_reference import PHRASES, picture

pytestmark = pytest.mark.slow

FOLDER = Location.parse(BUILD / "siglip")


def test_the_published_teacher_gives_the_librarys_tokens_and_vectors(tmp_path):
    theirs = np.load(ROOT / "tests/fixtures/siglip/reference.npz")
    files = (FOLDER / name for name in ("config.json", "model.safetensors", towers.PIECES))
    pinned = sources.PINNED["google/siglip-base-patch16-224"]
    assert tuple(map(sources._sha256, files)) == pinned.hashes
    teacher = towers.Teacher(Location.parse(write_folder(tmp_path, teacher_files(str(FOLDER)))))
    tokens = [teacher.reader().tokens(phrase).tolist() for phrase in PHRASES]
    assert tokens == theirs["tokens"].tolist()
    assert (teacher.reader()(PHRASES) * at_unit_length(theirs["phrases"])).sum(axis=1).min() > 0.999
    assert teacher.describe(picture()) @ at_unit_length(theirs["image"])[0] > 0.95

    weights = safetensors.numpy.load_file(BUILD / "siglip/model.safetensors")
    exact = open_session(
        siglip.image_tower(
            from_json(siglip.SiglipConfig, (FOLDER / "config.json").read_json()), weights, "float32"
        )
    )
    planes = np.asarray(picture(), "f").transpose(2, 0, 1)[None] / 127.5 - 1
    assert exact.run(None, {"pixels": planes})[0] == pytest.approx(theirs["image"], abs=1e-3)


def test_a_negated_scene_is_not_among_the_first_results(data, tmp_path):
    scenes = ("Bedroom", "Kitchen", "Office", "LivingRoom", "Forest")
    photos = (file for name in scenes for file in sorted((data / "scene15" / name).iterdir())[:4])
    files = {f"{file.parent.name}/{file.name}": file.read_bytes() for file in photos}
    images = write_folder(tmp_path / "photos", files)
    index = tmp_path / "index"
    cli("index", f"text.source='{FOLDER}'", images=images, out=index, config=TINY)

    def first(phrase):
        cli("similar", index=index, text=phrase, top=5, out=tmp_path / "found.csv")
        return {label_of(row["image_id"]) for row in read_csv(tmp_path / "found.csv")}

    assert first("a room without a bed").isdisjoint({"Bedroom", "Forest"})
    assert "Kitchen" not in first("not a kitchen")
