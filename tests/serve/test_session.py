"""Labelling through the Python interface, which the server only passes on."""

import shutil
from pathlib import Path

import pytest

from spark_bovw import Index, InputError
from spark_bovw.archive.label_tables.spreadsheet import from_cell
from spark_bovw.queries.labelling.answering import Change
from spark_bovw.queries.labelling.views import View
from tests.support.commands import TINY, cli, located, metrics, read_csv, rows, train
from tests.support.images import encoded, stripes
from tests.support.printed import paste
from tests.support.scenes import SIDE, in_bands, mosaic, write_scene

TWO = {"across-000.png": "across", "down-000.png": "down"}


@pytest.fixture
def session(index, labels):
    with Index.open(index).labelling(labels) as opened:
        yield opened


def truth(image_id):
    return image_id.partition("-")[0]


def label_offered(session, count):
    """Answer what the session offers, 12 at a time. Gives the cards."""
    cards = []
    while len(cards) < count:
        offered = session.next()
        session.answer({card.image_id: truth(card.image_id) for card in offered})
        cards += offered
    return cards


def ids_in(session, **fields):
    return [card.image_id for card in session.view(View(**fields), count=200).cards]


def selected(index, labels, folder):
    cli("select", index=index, labels=labels, where="label IS NOT NULL", out=folder / "all.csv")
    found = located(folder / "all.csv")
    return {Path(path).name: from_cell(row["label"]) for path, row in found.items()}


def test_an_answer_is_in_a_file_that_select_reads_as_soon_as_it_is_given(
    session, index, labels, tmp_path
):
    given = {"across-000.png": "=1+1", "down-000.png": '猫, "b"', "down-002.png": "007"}
    session.answer(given)
    assert selected(index, labels, tmp_path) == given
    assert all(not row["label"].startswith("=") for f in labels.iterdir() for row in read_csv(f))


def test_a_suggestion_is_no_label(session, index, labels, tmp_path):
    session.answer(TWO)
    (card,) = session.cards(["down-005.png"])
    assert (card.suggested, card.label) == ("down", None)
    assert selected(index, labels, tmp_path) == TWO


def test_none_of_these_is_learned_and_suggested(session):
    session.answer({"across-000.png": "across", "slant-000.png": "other"})
    assert session.cards(["slant-009.png"])[0].suggested == "other"


def test_the_first_offers_cover_every_class_and_none_comes_twice(session):
    cards = label_offered(session, 36)
    assert {truth(card.image_id) for card in cards[:4]} == {"across", "down", "slant"}
    assert len({card.image_id for card in cards}) == len(cards)


def test_the_last_unlabelled_image_is_offered_and_then_none(session):
    *others, last = ids_in(session)
    session.answer({image_id: truth(image_id) for image_id in others})
    assert [card.image_id for card in session.next()] == [last]
    session.answer({last: truth(last)})
    assert session.next() == []


@pytest.mark.every_engine
def test_the_random_sample_gets_no_hint_and_only_tests(session, unsorted, index, labels, tmp_path):
    cards = label_offered(session, 60)
    sample = {card.image_id for card in cards if card.is_sample}
    assert all(card.suggested is None for card in cards if card.is_sample)
    accuracy = session.progress().accuracy
    assert 3 <= accuracy.images == len(sample) <= 10
    assert accuracy.low < accuracy.share == accuracy.high == 1
    train(unsorted, tmp_path / "run", index=index, labels=labels)
    assert rows(tmp_path / "run/test_predictions.parquet").keys() <= sample
    assert metrics(tmp_path / "run")["n_train"] == len(cards) - len(sample)


def test_a_wrong_answer_in_the_sample_lowers_the_accuracy_and_teaches_nothing(session):
    sample = [card.image_id for card in label_offered(session, 60) if card.is_sample]
    session.answer(dict.fromkeys(sample, "nonsense"))
    assert session.progress().accuracy.share == 0
    assert ids_in(session, predicted="nonsense") == []


def test_two_sessions_on_one_folder_lose_nothing(session, index, labels, tmp_path):
    with Index.open(index).labelling(labels) as second:
        session.answer({"across-000.png": "a", "down-000.png": "mistake"})
        second.answer({"slant-000.png": "s", "down-000.png": "d"})
        session.answer({"across-001.png": "a"})
        assert second.progress().classes == session.progress().classes == {"a": 2, "s": 1, "d": 1}
    assert selected(index, labels, tmp_path)["down-000.png"] == "d"


def test_undo_spares_an_answer_that_another_gave_since(session, index, labels):
    session.answer({"down-000.png": "mine"})
    with Index.open(index).labelling(labels) as second:
        second.answer({"down-000.png": "theirs"})
    session.change([Change("down-000.png", "", replacing="mine")])
    assert session.progress().classes == {"theirs": 1}


def test_a_withdrawn_answer_uncovers_the_label_of_an_earlier_table(unsorted, index, labels):
    labels.mkdir()
    (labels / "old.csv").write_text(f"path,label\n{unsorted}/down-000.png,old\n")
    with Index.open(index).labelling(labels) as session:
        session.answer({"down-000.png": "new"})
        assert session.progress().classes == {"new": 1}
        session.answer({"down-000.png": ""})
        assert session.progress().classes == {"old": 1}


def test_a_file_that_a_person_has_edited_is_read_and_never_written_again(session, labels):
    session.answer(TWO)
    (file,) = labels.iterdir()
    edited = file.read_bytes().replace(b'"down"', b'"downward"')
    file.write_bytes(edited)
    session.answer({"slant-000.png": "slant"})
    assert file.read_bytes() == edited
    assert session.progress().classes == {"across": 1, "downward": 1, "slant": 1}


@pytest.mark.parametrize("label", [" ", "two\nlines", "x" * 201])
def test_a_bad_label_is_refused_with_all_that_came_with_it(session, labels, label):
    with pytest.raises(InputError, match="a label is one line"):
        session.answer({"across-000.png": "fine", "down-000.png": label})
    assert not labels.exists()


def test_each_kind_of_view(session):
    session.answer(TWO | {"slant-000.png": "slant"})
    assert set(ids_in(session, like="down-001.png")[:2]) == {"down-001.png", "down-copy.png"}
    example = session.upload(encoded(stripes(0, 1234)))
    assert {truth(each) for each in ids_in(session, upload=example)[:10]} == {"across"}
    assert ids_in(session, label="down") == ["down-000.png"]
    predicted = ids_in(session, show="unlabelled", predicted="slant")
    assert (len(predicted), set(map(truth, predicted))) == (39, {"slant"})
    assert len(ids_in(session, where="width = 56 AND image_id LIKE 'slant-00%'")) == 10
    with pytest.raises(InputError, match="needs the result of topics"):
        ids_in(session, topic=0)


def test_views_of_other_commands_results(index, labels, tmp_path):
    cli("topics", index=index, count=3, out=tmp_path / "found")
    cli("audit", index=index, out=tmp_path / "found")
    topics = rows(tmp_path / "found/topics")
    with Index.open(index).labelling(labels, with_=tmp_path / "found") as session:
        assert set(ids_in(session, topic=1)) == {k for k, r in topics.items() if r["topic"] == 1}
        assert ids_in(session, flag="blank") == []


def test_a_saved_view_is_a_table_for_select(session, unsorted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    view = View(like="down-001.png")
    paste(session.save_view(view, 5).command)
    copied = [file.read_bytes() for file in Path("selected").rglob("*.png")]
    shown = [(unsorted / name).read_bytes() for name in ids_in(session, like="down-001.png")[:5]]
    assert sorted(copied) == sorted(shown)


@pytest.mark.slow
def test_the_full_model_and_copies_come_from_the_background(session, labels):
    label_offered(session, 36)
    session.start("train").result()
    assert session.progress().suggested_by == "trained"
    assert session.picture("down-000.png", "heat").startswith(b"\x89PNG")
    assert session.cards(["down-copy.png"])[0].suggested == "down"
    session.start("duplicates").result()
    group = session.detail("down-copy.png").group
    assert {"down-001.png", "down-copy.png"} <= set(ids_in(session, group=group))
    assert all(file.suffix == ".csv" for file in labels.iterdir())


@pytest.mark.slow
def test_a_failed_job_says_why(session):
    session.answer({"across-000.png": "across"})
    session.start("train").result()
    job = session.progress().job
    assert job.has_failed
    assert "class" in job.message


def test_a_run_is_served_with_its_own_labels_and_model(finished, labels):
    with Index.open(finished).labelling(labels) as session:
        progress = session.progress()
    assert progress.classes == {"across": 10, "down": 10, "slant": 10}
    assert progress.has_model


def test_an_index_without_its_table_of_vectors_is_searched_alike(session, index, tmp_path):
    bare = shutil.copytree(index, tmp_path / "bare", ignore=shutil.ignore_patterns("vectors"))
    with Index.open(bare).labelling(tmp_path / "other") as second:
        assert ids_in(second, like="down-001.png") == ids_in(session, like="down-001.png")


def test_answers_move_with_the_project(unsorted, tmp_path):
    shutil.copytree(unsorted, tmp_path / "a/photos")
    cli("index", images=tmp_path / "a/photos", out=tmp_path / "a/index", config=TINY)
    with Index.open(tmp_path / "a/index").labelling(tmp_path / "a/labels") as session:
        session.answer(TWO)
    moved = (tmp_path / "a").rename(tmp_path / "b")
    cli("index", images=moved / "photos", out=moved / "index")
    with Index.open(moved / "index").labelling(moved / "labels") as session:
        assert session.progress().classes == {"across": 1, "down": 1}


def test_a_tile_is_labelled_and_shows_its_place(labels, tmp_path):
    write_scene(tmp_path / "scenes/a.tif", mosaic(in_bands()))
    index = tmp_path / "index"
    cli("index", f"ingest.tile={SIDE}", images=tmp_path / "scenes", out=index, config=TINY)
    with Index.open(index).labelling(labels) as session:
        tile, *_ = ids_in(session, where=f"source = 'a.tif' AND x = {SIDE}")
        session.answer({tile: "field"})
        assert session.detail(tile).is_tile
        assert session.picture(tile, "place").startswith(b"\xff\xd8")
    assert selected(index, labels, tmp_path) == {tile: "field"}
