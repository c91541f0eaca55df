"""Random histories of an archive, against a plain model of what its index should then hold."""

import os
import random
import time
from contextlib import suppress

import pytest

from spark_bovw import Index, Model
from tests.support.commands import TINY, cli, rows, summary, train
from tests.support.faults import Killed, failing_after, in_one_process
from tests.support.images import collection, write_folder
from tests.support.traces import files_with, hash_of

FOLDERS = ("a", "ab", "b/c", "b/d")
SIZE = 9000
DAY = 24 * 3600
PICTURES = [data.ljust(SIZE, b"\0") for data in collection(40, seed=3).values()]


class History:
    """`files` is the archive, and `indexed` what the index should show: bytes by path.

    `dropped_at` has the time at which each hash went from the index.
    """

    def __init__(self, seed, folder):
        self.chance = random.Random(seed)
        self.folder = folder
        self.now = time.time()
        self.archive = folder / "images"
        self.out = folder / "out/index"
        self.unused = self.chance.sample(PICTURES, len(PICTURES))
        self.replaced = set()
        self.files = {}
        self.indexed = {}
        self.vectors = {}
        self.dropped_at = {}

    def add(self, count=None):
        for _ in range(count or self.chance.randint(1, 6)):
            name = f"{self.chance.choice(FOLDERS)}/{self.chance.getrandbits(40):x}.png"
            is_old = self.vectors and self.chance.random() < 0.3  # a copy, or one that comes back
            old = [each for each in PICTURES if hash_of(each) in self.vectors]
            self.write(name, self.chance.choice(old) if is_old else self.unused.pop())

    def replace(self):
        name = self.chance.choice(sorted(self.files))
        file = self.archive / name
        before = file.stat()
        self.replaced.add(name)  # `forget` would take each picture that it has held.
        self.write(name, self.unused.pop())
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    def remove(self):
        for name in self.chance.sample(sorted(self.files), min(3, len(self.files) - 8)):
            (self.archive / name).unlink()
            del self.files[name]

    def wait(self):
        self.now += 16 * DAY

    def forget(self):
        name = self.chance.choice(sorted(self.indexed.keys() - self.replaced))
        data = self.indexed[name]
        names = [each for each in self.indexed if self.indexed[each] == data]
        for each in [each for each in self.files if self.files[each] == data]:
            (self.archive / each).unlink()
            del self.files[each]
        write_folder(self.folder, {"gone.csv": f"path\nimages/{name}\n".encode()})
        options = {"images": self.folder / "gone.csv", "from": self.folder / "out"}
        with suppress(Killed), failing_after(self.chance.randrange(30), self.out.parent):
            cli("forget", **options)
        cli("forget", **options)
        shown = {each: row["hash"] for each, row in rows(self.out / "images").items()}
        self.indexed = {each: self.indexed[each] for each in self.indexed.keys() - names}
        assert shown == {each: hash_of(held) for each, held in self.indexed.items()}
        assert files_with(self.out.parent, [name, hash_of(data)]) == []
        self.dropped_at.pop(hash_of(data), None)

    def write(self, name, data):
        write_folder(self.archive, {name: data})
        self.files[name] = data

    def choose_part(self):
        """A folder for --only, or None for the whole archive."""
        if not self.indexed:
            return None
        part = self.chance.choice([None, None, "a", "b", "b/c"])
        return part if part and (self.archive / part).exists() else None

    def indexed_after_update(self, only):
        if only is None:
            return dict(self.files)
        start = f"{only}/"
        outside = {name: data for name, data in self.indexed.items() if not name.startswith(start)}
        inside = {name: data for name, data in self.files.items() if name.startswith(start)}
        return outside | inside

    def update(self):
        only = self.choose_part()
        options = {"images": self.archive, "out": self.out, "only": only, "config": TINY}
        after = self.indexed_after_update(only)
        is_killed = bool(self.indexed) and self.chance.random() < 0.5
        if is_killed:
            with suppress(Killed), failing_after(self.chance.randrange(20), self.out):
                cli("index", **options)
            assert self.searchable() in (self.indexed.keys(), after.keys())
        cli("index", **options)
        before = set(map(hash_of, self.indexed.values()))
        hashes = set(map(hash_of, after.values()))
        kept = {name for name, since in self.dropped_at.items() if self.now - since <= 30 * DAY}
        least = 0 if is_killed else len(hashes - before - self.dropped_at.keys())
        assert least <= summary(self.out)["described"] <= len(hashes - before - kept)
        self.dropped_at = {n: t for n, t in self.dropped_at.items() if n not in hashes}
        self.dropped_at |= dict.fromkeys(before - hashes, self.now)
        self.indexed = after
        self.check()

    def searchable(self):
        (matches,) = Index.load(self.out).similar(PICTURES[:1], 1000)
        return {name for name, _ in matches}

    def check(self):
        shown = {name: row["hash"] for name, row in rows(self.out / "images").items()}
        assert shown == {name: hash_of(data) for name, data in self.indexed.items()}
        assert all((self.out / name / "_SUCCESS").exists() for name in ("images", "vectors"))
        vectors = rows(self.out / "vectors")
        assert vectors.keys() == shown.keys() == self.searchable()
        for name, row in vectors.items():
            known = self.vectors.setdefault(shown[name], row["vector"])
            assert row["vector"] == pytest.approx(known, abs=0.01)
        expired = [name for name, since in self.dropped_at.items() if self.now - since > 30 * DAY]
        assert files_with(self.out, expired) == []
        self.dropped_at = {name: self.dropped_at[name] for name in self.dropped_at.keys() - expired}

    def predict(self, model):
        cli("predict", model=model, index=self.out, out=self.folder / "out/scored")
        labels = dict(
            zip(self.indexed, Model.load(model).predict(self.indexed.values()), strict=True)
        )
        found = rows(self.folder / "out/scored/predictions")
        assert {name: row["label"] for name, row in found.items()} == labels


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", "2"))))
def test_an_index_holds_what_a_plain_model_of_the_archive_does(seed, files, tmp_path, monkeypatch):
    history = History(seed, tmp_path)
    monkeypatch.setattr("spark_bovw.engine.files.PART_ROWS", 16)
    monkeypatch.setattr("spark_bovw.ledger.changes.ALWAYS_MERGED", 2)
    monkeypatch.setattr("spark_bovw.index.encode.SAMPLE_IMAGES", 24)  # The PCA then stays.
    monkeypatch.setattr("spark_bovw.index.retention.now", lambda: history.now)
    steps = [
        history.add,
        history.add,
        history.replace,
        history.remove,
        history.wait,
        history.forget,
    ]
    with in_one_process():
        history.add(24)
        history.update()
        train(write_folder(tmp_path / "known", files), tmp_path / "run", index=history.out)
        for _ in range(10):
            for step in history.chance.sample(steps, 3):
                step()
            history.update()
            if history.chance.random() < 0.5:
                history.predict(tmp_path / "run")
