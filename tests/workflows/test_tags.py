"""Several labels an image, on montages of real scenes."""

import io

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

from spark_bovw import Model
from tests.support.commands import cli, metrics, rows
from tests.support.images import encoded, label_of, write_folder

QUICK = (
    "extract.sample_size=20000",
    "channels.fine.pyramid=['1x1']",
    "channels.coarse.pyramid=['1x1']",
)


@pytest.fixture(scope="module")
def montages(scenes, tmp_path_factory):
    """Two scenes side by side, none of them used twice. The last class is no tag."""
    folder = tmp_path_factory.mktemp("montages")
    tags = sorted(set(map(label_of, scenes)))[:4]
    truth = {}
    names = list(scenes)
    for n, pair in enumerate(np.random.default_rng(0).permutation(names).reshape(-1, 2)):
        halves = [
            Image.open(io.BytesIO(scenes[name])).convert("L").resize((200, 200)) for name in pair
        ]
        write_folder(folder, {f"{n}.png": encoded(Image.fromarray(np.hstack(halves)))})
        truth[f"{n}.png"] = sorted(set(map(label_of, pair)) & set(tags))
    joined = "".join(f"{name},{' ; '.join(own) or ';'}\n" for name, own in truth.items())
    (folder / "joined.csv").write_text(f"path,label\n{joined}")
    marks = ([name, *(str(int(tag in own)) for tag in tags)] for name, own in truth.items())
    (folder / "columns.csv").write_text(
        "".join(",".join(r) + "\n" for r in [["path", *tags], *marks])
    )
    return folder, tags, truth


@pytest.fixture(scope="module")
def run(montages, tmp_path_factory):
    out = tmp_path_factory.mktemp("tagger")
    folder, _, _ = montages
    outcome = cli("run", *QUICK, images=folder / "columns.csv", out=out, config="fast")
    assert "100 with 4 tags" in outcome.stderr
    return out


@pytest.mark.every_engine
def test_columns_with_several_marks_train_a_tagger(montages, run):
    _, tags, truth = montages
    tested = rows(run / "test_predictions.parquet")
    assert {n: row["labels"] for n, row in rows(run / "inventory.parquet").items()} == truth
    masks = [[tag in truth[name] for tag in tags] for name in tested]
    expected = average_precision_score(masks, [row["probabilities"] for row in tested.values()])
    assert metrics(run)["mean_average_precision"] == pytest.approx(expected, abs=0.01)
    assert expected >= 0.8
    given = [row["labels"] for row in tested.values()]
    assert Model.load(run).tags([row["location"] for row in tested.values()]) == given
    assert max(map(len, given)) > 1
    assert "Average precision" in (run / "report.html").read_text("utf-8")
    assert "no tagger" in cli("review", index=run, model=run, out=run / "a.html", expect=2).stderr


@pytest.mark.slow
def test_a_separator_gives_the_same_tags_to_the_scalable_solver_and_back(montages, run, tmp_path):
    folder, tags, truth = montages
    separator = "ingest.label_separator=;"
    out = tmp_path / "run"
    cli(
        "run",
        separator,
        "classifier.solver=scalable",
        images=folder / "joined.csv",
        index=run,
        out=out,
    )
    assert {n: row["labels"] for n, row in rows(out / "inventory.parquet").items()} == truth
    assert metrics(out)["mean_average_precision"] >= 0.8
    cli("predict", model=out, index=run, out=tmp_path / "scored")
    cli("export", predictions=tmp_path / "scored", out=tmp_path / "tags.csv")
    cli("evaluate", model=out, images=tmp_path / "tags.csv", out=tmp_path / "judged")
    assert metrics(tmp_path / "judged")["accuracy"] == 1
    assert metrics(tmp_path / "judged")["n_test"] == len(truth) - metrics(out)["n_train"]
    cli("export", predictions=tmp_path / "scored", out=tmp_path / "one.csv", label=tags[0])
    having = [
        row for row in rows(tmp_path / "scored/predictions").values() if tags[0] in row["labels"]
    ]
    assert len((tmp_path / "one.csv").read_text("utf-8").splitlines()) == 1 + len(having)
    refused = cli(
        "run", "decision.max_miss=0.1", images=folder / "joined.csv", index=out, out=out, expect=2
    )
    assert "not tags" in refused.stderr
