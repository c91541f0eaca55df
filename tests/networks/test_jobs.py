import numpy as np
import pytest

from benchmarks.support.boards import FAULTS, board
from spark_bovw import Model
from spark_bovw.learning.attribution import attribute, heat_map
from spark_bovw.learning.encoding import describe
from spark_bovw.ml import BovwEncoder, BovwEncoderModel
from spark_bovw.sklearn import BovwClassifier
from tests.support.commands import ROOT, cli, metrics, rows, summary
from tests.support.extensions import TINY_DINOV2, as_dino, convolution, write_convolution
from tests.support.images import encoded, label_of, stripes, write_folder

MORE = {
    "descriptors.sift": {"kind": "sift"},
    "channels.sift": {"descriptor": "sift", "words": 8},
    "channels.words": {"descriptor": "dino.patches", "words": 8},
    "channels.vlad": {"descriptor": "dino.patches", "words": 3, "pca": 6},
    "channels.vlad.encoder": "vlad",
    "channels.vlad.kernel": "linear",
    "dictionaries.max_rounds": 1,
}


def assignments(overrides):
    for key, value in overrides.items():
        if isinstance(value, dict):
            yield from assignments({f"{key}.{name}": each for name, each in value.items()})
        else:
            yield f"{key}={value!r}"


def test_an_index_holds_the_weights_for_all_that_follows(archive, files, tmp_path):
    file = tmp_path / "a.onnx"
    write_convolution(file)
    index = tmp_path / "index"
    run = tmp_path / "run"
    settings = assignments(as_dino(**convolution(file)) | MORE)
    cli("index", *settings, images=archive, out=index, config="network")
    file.unlink()
    cli("run", "classifier.solver=scalable", images=archive, out=run, index=index)
    assert metrics(run)["described"] == 0
    assert metrics(run)["accuracy"] == 1
    assert min(metrics(run)["weights"].values()) > 0
    assert "Patches for the words of words" in (run / "report.html").read_text("utf-8")
    cli("predict", model=run, images=archive, out=tmp_path / "out")
    scored = rows(tmp_path / "out/predictions")
    alone = [Model.load(run).margins([files[name]]).max() for name in scored]
    assert alone == pytest.approx([row["score"] for row in scored.values()], abs=1e-5)
    assert summary(tmp_path / "out")["labels"] == {"across": 10, "down": 10, "slant": 10}


def test_spark_ml_saves_the_weights_and_needs_no_dictionary(spark, files, tmp_path):
    frame = spark.createDataFrame([(d,) for d in files.values()][:4], "content binary")
    overrides = as_dino(**TINY_DINOV2)
    BovwEncoder(config="network", overrides=list(assignments(overrides))).fit(frame).save(
        f"{tmp_path}/a"
    )
    row = BovwEncoderModel.load(f"{tmp_path}/a").transform(frame).first()
    model = (
        BovwClassifier("network", overrides).fit(files.values(), list(map(label_of, files))).model_
    )
    assert row.features.toArray() == pytest.approx(model.encode([bytes(row.content)])[0])


@pytest.fixture
def fitted(files, tmp_path):
    file = tmp_path / "a.onnx"
    write_convolution(file)
    overrides = as_dino(**convolution(file))
    return (
        BovwClassifier("network", overrides).fit(files.values(), list(map(label_of, files))).model_
    )


def test_an_images_result_does_not_depend_on_its_batch(files):
    images = list(files.values())
    overrides = as_dino(**TINY_DINOV2)
    model = BovwClassifier("network", overrides).fit(images, list(map(label_of, files))).model_
    assert np.array_equal(model.encode(images)[[7, 2]], model.encode([images[7], images[2]]))


def test_patches_explain_a_collage(fitted):
    predictor = fitted._predictor
    collage = stripes(0, 1)
    collage.paste(stripes(np.pi / 3, 2).crop((28, 0, 56, 48)), (28, 0))
    described = describe(predictor.codebooks.recipe, collage)
    for label, stronger in ((0, 0), (1, 1)):
        found = attribute(predictor, described, label)
        halves = [half.sum() for half in np.hsplit(heat_map(found, (56, 48)), 2)]
        assert np.argmax(halves) == stronger
        margin = predictor.margins([described])[0, label]
        assert sum(halves) + found.bias == pytest.approx(margin, abs=5e-3)


def test_inner_layers_are_channels_that_explain_and_leave_the_vectors_alone(
    archive, files, tmp_path
):
    inner = {"descriptors.dino.layers": [1, 8]}
    inner |= {f"channels.{name}4.descriptor": "dino.patches1" for name in ("mean", "spread")}
    inner |= {"channels.token4.descriptor": "dino.token1"}
    for name, more in (("inner", inner), ("last", {})):
        settings = assignments(as_dino(**TINY_DINOV2) | more | {"weights.method": "equal"})
        cli("run", *settings, images=archive, out=tmp_path / name, config="network-fast")
    assert list(metrics(tmp_path / "last")["weights"]) == ["whole", "patches"]
    assert list(metrics(tmp_path / "inner")["weights"])[2:] == ["token4", "mean4", "spread4"]
    vectors = [rows(tmp_path / name / "stages/index/vectors") for name in ("inner", "last")]
    assert vectors[0] == vectors[1]
    predictor = Model.load(tmp_path / "inner")._predictor
    described = describe(predictor.codebooks.recipe, files["down/001.png"])
    found = attribute(predictor, described, 1)
    margin = predictor.margins([described])[0, 1]
    assert found.shares.sum() + found.bias == pytest.approx(margin, abs=5e-3)


@pytest.mark.slow
def test_flaws_catches_a_missing_or_swapped_part(tmp_path):
    files = {f"train/good/{n}.png": encoded(board(n)) for n in range(30)}
    for fault in (None, *FAULTS):
        files |= {
            f"test/{fault or 'good'}/{n}.png": encoded(board(n, fault)) for n in range(40, 46)
        }
    source = f"descriptors.dino.source={ROOT / 'build/dinov2-small'}"
    images = write_folder(tmp_path / "boards", files)
    cli("run", source, images=images, out=tmp_path / "run", config="flaws")
    found = metrics(tmp_path / "run")["flaws"]
    assert {name: each["caught"] for name, each in found["defects"].items()} == dict.fromkeys(
        FAULTS, 1
    )
    assert found["false_alarms"] <= 1 / 6
