"""From videos to labels, and to the moments that look like an example."""

import pytest
from PIL import Image

from spark_bovw.archive.parts.sources import VideoSource
from tests.support.browser import opened
from tests.support.commands import TINY, cli, metrics, read_csv, rows, summary, train
from tests.support.images import CLASSES, encoded
from tests.support.scenes import chip, write_video

FRAMES = "ingest.frame_every=1"


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """A run on three videos in each class's folder."""
    folder = tmp_path_factory.mktemp("filmed")
    for label in CLASSES:
        for seed in range(3):
            write_video(folder / f"videos/{label}/{seed}.mp4", [label] * 4, seed)
    train(folder / "videos", folder / "run", FRAMES)
    return folder


@pytest.mark.every_engine
def test_frames_take_their_files_label_and_stay_on_one_side(filmed):
    inventory = rows(filmed / "run/inventory.parquet").values()
    assert len(inventory) == 9 * 4
    assert all(row["source"].startswith(row["label"]) for row in inventory)
    assert len({(row["source"], row["split"]) for row in inventory}) == 9
    assert metrics(filmed / "run")["by_source"] == {"n_test": 3, "accuracy": 1}


def test_two_videos_a_class_are_enough(tmp_path):
    for label in CLASSES:
        for seed in range(2):
            write_video(tmp_path / f"videos/{label}/{seed}.mp4", [label] * 6, seed)
    train(tmp_path / "videos", tmp_path / "run", FRAMES)
    assert metrics(tmp_path / "run")["by_source"] == {"n_test": 3, "accuracy": 1}


def test_without_the_setting_videos_are_left_out_as_before(filmed):
    said = cli("inspect", images=filmed / "videos", expect=2)
    assert "9 videos are left out; to use their frames, set ingest.frame_every=1" in said.stdout
    assert "36 in 3 classes" in cli("inspect", FRAMES, images=filmed / "videos").stdout


def test_ranges_of_time_label_frames(tmp_path):
    write_video(tmp_path / "videos/a.mp4", ["down"] * 10 + ["slant"] * 12)
    table = tmp_path / "times.csv"
    table.write_text(
        "path;Start (s);End (s);label\na.mp4;0;9,5;down\na.mp4;0:11;;slant\na.mp4;10,2;10,4;slant\n"
    )
    train(tmp_path / "videos", tmp_path / "run", FRAMES, labels=table)
    inventory = rows(tmp_path / "run/inventory.parquet").values()
    assert {row["seconds"]: row["label"] for row in inventory} == (
        dict.fromkeys(range(10), "down")
        | {10: None}
        | dict.fromkeys([10.2, *range(11, 22)], "slant")
    )
    trained, tested = (
        [row["seconds"] for row in inventory if row["split"] == side] for side in ("train", "test")
    )
    assert min(abs(one - other) for one in trained for other in tested) >= 2


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("a.mp4,0,2,down\na.mp4,1,3,slant", "overlap"),
        ("a.mp4,1:30:00,1:31:00,down", "starts after the video ends"),
        ("a.mp4,soon,2,down", "line 2: 'soon' is no time"),
    ],
)
def test_wrong_ranges_say_why(lines, cause, tmp_path):
    write_video(tmp_path / "videos/a.mp4", ["down"] * 4)
    (tmp_path / "times.csv").write_text(f"path,start,end,label\n{lines}\n")
    said = train(
        tmp_path / "videos", tmp_path / "run", FRAMES, labels=tmp_path / "times.csv", expect=2
    )
    assert cause in said.stderr


def test_an_index_decodes_a_video_once_and_finds_a_moment(tmp_path, monkeypatch):
    write_video(tmp_path / "videos/a.mp4", ["down"] * 5 + ["slant"] + ["across"] * 5)
    read = VideoSource.read
    log = tmp_path / "read.txt"

    def logged(source, place):
        with log.open("a") as lines:
            lines.write(f"{place}\n")
        return read(source, place)

    with monkeypatch.context() as patched:
        patched.setattr(VideoSource, "read", logged)
        cli("index", FRAMES, images=tmp_path / "videos", out=tmp_path / "index", config=TINY)
    assert log.read_text().split() == [f"t={seconds}" for seconds in range(11)]
    assert not list((tmp_path / "index").rglob("*.jpg"))
    (tmp_path / "example.png").write_bytes(encoded(Image.fromarray(chip("slant", 9, (64, 48)))))
    said = cli("similar", index=tmp_path / "index", image=tmp_path / "example.png", top=1)
    assert said.stdout.split()[-1] == "a.mp4!t=5"
    cli(
        "select",
        index=tmp_path / "index",
        where="seconds = 5",
        out=tmp_path / "f",
        **{"as": "folders"},
    )
    assert [Image.open(file).size for file in (tmp_path / "f").rglob("*.jpg")] == [(64, 48)]


@pytest.fixture(scope="module")
def scored(filmed):
    write_video(filmed / "new/a.mp4", ["down"] * 3 + ["slant"], 7)
    write_video(filmed / "new/b.mp4", ["across"] * 4, 8)
    (filmed / "new/c.mp4").write_bytes(b"\0\0\0\x18ftypisom and nothing more")
    cli("predict", model=filmed / "run", images=filmed / "new", out=filmed / "scored")
    return filmed / "scored"


def test_a_row_for_each_video_has_the_share_of_each_class(scored, tmp_path):
    assert summary(scored)["reasons"] == {"corrupt": 1}
    cli("export", predictions=scored, out=tmp_path / "files.csv", by="source")
    names = ("source", "label", "parts", "rejected", "share_down", "share_slant")
    assert [[row[name] for name in names] for row in read_csv(tmp_path / "files.csv")] == [
        ["a.mp4", "down", "4", "0", "0.7500", "0.2500"],
        ["b.mp4", "across", "4", "0", "0.0000", "0.0000"],
        ["c.mp4", "", "0", "1", "0.0000", "0.0000"],
    ]


def test_the_page_shows_a_video_as_a_strip(scored, tmp_path):
    cli("export", predictions=scored, out=tmp_path / "map.html", source="a.mp4")
    with opened(tmp_path / "map.html", 360) as page:
        down, slant = page.locator(".strip i").all()
        assert slant.get_attribute("title") == "slant: 0:00:03 to 0:00:03"
        assert down.bounding_box()["width"] == pytest.approx(
            3 * slant.bounding_box()["width"], 0.02
        )
