"""Search and labelling by words."""

import shutil

import numpy as np
import pytest

from spark_bovw import Index, InputError
from spark_bovw.learning.packing import at_unit_length
from spark_bovw.learning.words import WordMap, as_phrase
from tests.support.browser import opened, saved
from tests.support.commands import TINY, cli, located, read_csv, rows, summary, train
from tests.support.images import CLASSES, collection, encoded, label_of, stripes, write_folder
from tests.support.teacher import ANGLES, knowing_stripes, write_siglip
from tests.support.traces import files_with, hash_of
from tests.support.watching import opened_in

RARE = {f"rare/{n}.png": encoded(stripes(ANGLES["rare"], n)) for n in range(3)}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return f"text.source='{write_siglip(tmp_path_factory.mktemp('teacher') / 'siglip')}'"


@pytest.fixture
def indexed(source, tmp_path, monkeypatch):
    """Gives the summary of an update of `tmp_path`'s index."""
    knowing_stripes(monkeypatch)

    def update(files, examples):
        images = write_folder(tmp_path / "images", files)
        cli(
            "index",
            source,
            f"text.examples={examples}",
            images=images,
            out=tmp_path / "index",
            config=TINY,
        )
        return summary(tmp_path / "index")

    return update


def found(folder, *phrases, **options):
    cli("similar", index=folder / "index", text=list(phrases), out=folder / "found.csv", **options)
    return read_csv(folder / "found.csv")


def test_the_map_is_kernel_ridge_regression():
    from sklearn.kernel_ridge import KernelRidge

    random = np.random.default_rng(0)
    cheap = at_unit_length(random.normal(size=(50, 8)).astype("f"))
    taught = random.normal(size=(30, 5))
    kernel = np.exp(cheap @ cheap[:30].T - 1)
    mean = taught.mean(axis=0)
    expected = (
        KernelRidge(0.1, kernel="precomputed").fit(kernel[:30], taught - mean).predict(kernel)
    )
    assert WordMap.fit(cheap[:30], taught)(cheap) == pytest.approx(expected + mean, abs=1e-3)


@pytest.mark.every_engine
def test_an_index_gains_words_with_nothing_described_and_a_search_loads_one_tower(
    source, archive, tmp_path
):
    index = tmp_path / "index"
    cli("index", images=archive, out=index, config=TINY)
    cli("index", source, "text.examples=12", images=archive, out=index)
    assert summary(index)["described"] == 0
    assert summary(index)["taught"] == 12
    with opened_in(index / "_index/teachers") as read:
        listed = found(tmp_path, "A fox!", top=30)
    assert {name.rpartition("/")[2] for name in read} == {"text.onnx", "spiece.model"}
    assert sorted(row["seen"] for row in listed) == ["false"] * 18 + ["true"] * 12
    loaded = Index.load(index)
    assert [name for name, _ in loaded.search(["a  fox"], 30)[0]] == [r["image_id"] for r in listed]
    assert [str(loaded.is_seen(r["image_id"])).lower() for r in listed] == [
        r["seen"] for r in listed
    ]
    for phrase in ("?", "fox " * 99):
        with pytest.raises(InputError, match="a phrase must have"):
            loaded.search([phrase])


@pytest.mark.parametrize("exact_rows", [100_000, 10])
def test_guesses_find_what_the_examples_show_and_a_rare_thing_is_taught(
    indexed, tmp_path, monkeypatch, exact_rows
):
    monkeypatch.setattr("spark_bovw.learning.search.nearest.EXACT_ROWS", exact_rows)
    monkeypatch.setattr("spark_bovw.learning.search.nearest.LEAST_VECTORS", 50)
    assert indexed(collection(30) | RARE, 12)["taught"] == 12
    assert {label_of(row["image_id"]) for row in found(tmp_path, "across", top=30)} == {"across"}
    seen = [row for row in found(tmp_path, "rare", top=3) if row["seen"] == "true"]
    assert "rare" in {label_of(row["image_id"]) for row in seen}
    unmatched = cli("similar", index=tmp_path / "index", text="tractor")
    assert "no image matches 'tractor' well" in unmatched.stderr


def test_phrases_and_examples_take_turns(indexed, files, tmp_path):
    indexed(files, "all")
    example = tmp_path / "images/down/000.png"
    listed = found(tmp_path, "slant", image=example, top=4)
    assert [(label_of(r["image_id"]), r["seen"]) for r in listed] == [
        ("slant", "true"),
        ("down", ""),
    ] * 2
    cli(
        "similar", index=tmp_path / "index", text="<b>slant", image=example, out=tmp_path / "a.html"
    )
    with opened(tmp_path / "a.html", 360) as page:
        assert all(each in page.inner_text("body") for each in ("<b>slant", " seen"))


@pytest.fixture(scope="module")
def striped(source, archive, tmp_path_factory):
    """A folder with an index whose teacher has seen every image."""
    folder = tmp_path_factory.mktemp("striped")
    with pytest.MonkeyPatch.context() as monkeypatch:
        knowing_stripes(monkeypatch)
        cli("index", source, images=archive, out=folder / "index", config=TINY)
    return folder


@pytest.fixture
def place(striped, monkeypatch):
    knowing_stripes(monkeypatch)
    return striped


def test_every_phrase_has_results_however_well_the_others_match(place):
    listed = found(place, "across", "down", "rare", top=6)
    assert [row["example"] for row in listed] == ["across", "down", "rare"] * 2


def test_phrases_with_the_same_best_images_share_them(place):
    listed = found(place, "down", "lines down", "stripes down", top=3)
    assert len({row["example"] for row in listed}) == len({row["path"] for row in listed}) == 3


def test_a_list_too_short_for_every_phrase_is_refused(place):
    refusal = cli("similar", index=place / "index", text=list(CLASSES), top=2, expect=2)
    assert "--top is 2" in refusal.stderr


@pytest.mark.parametrize("phrase", ["not slant", "stripes without slant"])
def test_a_search_ranks_against_what_is_negated(place, phrase):
    listed = [row["image_id"] for row in found(place, phrase, top=20)]
    assert set(map(label_of, listed)) == {"across", "down"}
    assert [name for name, _ in Index.load(place / "index").search([phrase], 20)[0]] == listed


@pytest.mark.parametrize("phrase", ["रसोई", "a photo of сад", "厨房", "🐕"])
def test_other_scripts_are_refused_wherever_a_phrase_is_read(place, phrase, tmp_path):
    index = place / "index"
    words = tmp_path / "words.txt"
    words.write_text(f"down\n{phrase}\n", "utf-8")
    outcomes = [
        cli("similar", index=index, text=["down", phrase], expect=2),
        cli("review", index=index, classes=f"down,{phrase}", out=tmp_path / "a.csv", expect=2),
        cli("topics", index=index, count=2, words=words, out=tmp_path, expect=2),
    ]
    assert all("write it in English" in each.stderr for each in outcomes)
    with pytest.raises(InputError, match="write it in English"):
        Index.load(index).search([phrase])


@pytest.mark.parametrize("rest", ["not_down", "non-down", "NoDown"])
def test_a_class_that_negates_the_other_gets_the_remaining_images(place, rest, tmp_path):
    cli("review", index=place / "index", classes=f"down,{rest}", out=tmp_path / "a.csv")
    listed = located(tmp_path / "a.csv").items()
    assert {(path.split("/")[-2], row["suggested"]) for path, row in listed} == {
        ("down", "down"),
        ("across", rest),
        ("slant", rest),
    }


def test_other_negated_names_are_refused_unless_they_are_quoted(place, tmp_path):
    index = place / "index"
    words = tmp_path / "words.txt"
    out = tmp_path / "a.csv"
    words.write_text("down\nno_slant\n")
    outcomes = [
        cli("review", index=index, classes="down,no_slant", out=out, expect=2),
        cli("topics", index=index, count=2, words=words, out=tmp_path, expect=2),
    ]
    assert all("'no_slant' has a negation" in each.stderr for each in outcomes)
    cli("review", index=index, classes='down,"no entry"', out=out)
    assert {row["suggested"] for row in read_csv(out)} == {"down", "no entry"}


@pytest.mark.parametrize("name", ["text.onnx", "spiece.model"])
def test_a_cut_file_of_the_teacher_is_named(striped, name, tmp_path):
    index = shutil.copytree(striped / "index", tmp_path / "index")
    (file,) = index.rglob(name)
    file.write_bytes(file.read_bytes()[:99])
    assert f"{file} is incomplete" in cli("similar", index=index, text="a fox", expect=2).stderr


def test_an_update_teaches_what_is_unlike_the_old(indexed, tmp_path):
    indexed(collection(30), 12)
    alike = {f"more/{name}": data for name, data in collection(3, seed=1).items()}
    assert indexed(alike, 12)["taught"] <= 3
    assert indexed(RARE, 12)["taught"] >= 1
    assert {label_of(row["image_id"]) for row in found(tmp_path, "rare", top=3)} == {"rare"}
    assert indexed({}, 12)["taught"] == 0
    assert indexed({}, "all")["taught"] > 80
    assert indexed({"one.png": encoded(stripes(0, 77))}, "all")["taught"] == 1


def test_the_update_that_outgrows_the_examples_teaches_the_new(source, tmp_path):
    images = write_folder(tmp_path / "in", collection(6, CLASSES[:2]))
    settings = source, "text.examples=12"
    cli("index", *settings, images=images, out=tmp_path / "index", config=TINY)
    write_folder(images, {f"new/{n}.png": encoded(stripes(0.8, n)) for n in range(8)})
    cli("index", images=images, out=tmp_path / "index")
    assert summary(tmp_path / "index")["taught"] == 8


def test_a_suggestion_from_names_is_a_label_only_once_it_is_accepted(indexed, files, tmp_path):
    indexed(files, "all")
    options = {"index": tmp_path / "index", "classes": "across, down,other", "count": 9}
    cli("review", out=tmp_path / "a.csv", **options)
    listed = located(tmp_path / "a.csv")
    assert {(path.split("/")[-2], r["suggested"], r["label"]) for path, r in listed.items()} == {
        ("across", "across", ""),
        ("down", "down", ""),
        ("slant", "other", ""),
    }
    cli("review", out=tmp_path / "a.html", **options)
    with opened(tmp_path / "a.html") as page:
        assert not page.is_enabled("#save")
        page.get_by_text("Accept the rest").first.click()
        saved(page, tmp_path / "saved.csv")
    assert [row["label"] for row in read_csv(tmp_path / "saved.csv")] == ["across"] * 3


def test_topics_are_named_from_the_users_words(indexed, files, tmp_path):
    indexed(files, 10)
    (tmp_path / "words.txt").write_text("\ufeffacross\r\n\r\n down \r\nslant\r\nit's a cat\r\n")
    cli("topics", index=tmp_path / "index", count=3, words=tmp_path / "words.txt", out=tmp_path)
    assert all(row["name"] == label_of(name) for name, row in rows(tmp_path / "topics").items())
    assert all(f"· {name} ·" in (tmp_path / "topics.html").read_text() for name in CLASSES)


def test_a_run_asks_its_indexs_words_and_forget_erases_the_teachers_vectors(
    indexed, files, tmp_path
):
    indexed(files, "all")
    train(tmp_path / "images", tmp_path / "run", index=tmp_path / "index")
    assert not list(tmp_path.glob("run/**/*.onnx"))
    (tmp_path / "gone.csv").write_text("path\nimages/slant/000.png\n")
    cli("forget", images=tmp_path / "gone.csv", **{"from": tmp_path / "index"})
    assert not files_with(tmp_path / "index", [hash_of(files["slant/000.png"])])
    assert len(found(tmp_path, "slant", top=99)) == 29
    assert len(list(tmp_path.glob("index/**/*.words"))) == 1


def test_without_words_each_command_says_how_to_add_them(source, archive, tmp_path):
    index = tmp_path / "index"
    cli("index", images=archive, out=index, config=TINY)
    said = [
        cli("similar", index=index, text="a", expect=2).stderr,
        cli("review", index=index, classes="a,b", out=tmp_path / "a.html", expect=2).stderr,
        cli("topics", index=index, count=2, out=tmp_path).stderr,
    ]
    assert all(f"--out {index} --set text.examples=5000" in each for each in said)
    cut = shutil.copytree(source.split("'")[1], tmp_path / "cut")
    (cut / "spiece.model").write_bytes(b"x")
    refusal = cli("index", f"text.source='{cut}'", images=archive, out=index, expect=2).stderr
    assert "must hold SigLIP's config.json, model.safetensors, spiece.model" in refusal


def test_a_class_name_is_read_as_its_words():
    phrases = [as_phrase(name) for name in ("living_room", "LivingRoom", "iPhone", "TV")]
    words = [phrase.removeprefix("a photo of a ") for phrase in phrases]
    assert words == ["living room", "Living Room", "iPhone", "TV"]
