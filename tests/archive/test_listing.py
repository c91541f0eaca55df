import os
from contextlib import nullcontext

import pytest

from spark_bovw.errors import InputError
from tests.support.archives import PNG, reasons
from tests.support.images import write_folder, write_tar


def test_a_file_that_vanishes_takes_no_other_with_it(tmp_path, monkeypatch):
    write_folder(tmp_path, dict.fromkeys(("a.png", "b.png", "c.png"), PNG))
    listed = list(os.scandir(tmp_path))
    (tmp_path / "b.png").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda _: nullcontext(listed))
        assert reasons(tmp_path) == {"a.png": None, "c.png": None}


def test_only_debris_may_be_a_folder_that_cannot_be_read(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if path.endswith(("found", "private")):
            raise PermissionError(path)
        return real(path)

    write_folder(tmp_path, {"a.png": PNG, "lost+found/b.png": PNG})
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert reasons(tmp_path) == {"a.png": None}
        (tmp_path / "private").mkdir()
        with pytest.raises(PermissionError):
            reasons(tmp_path)


def test_a_folder_whose_name_is_not_utf8_is_refused(tmp_path):
    write_folder(tmp_path, {os.fsdecode(b"caf\xe9/a.png"): PNG})
    with pytest.raises(InputError, match=r"caf\\xe9: rename this folder"):
        reasons(tmp_path)


def test_a_file_may_date_from_before_1970(tmp_path):
    os.utime(write_folder(tmp_path, {"a.png": PNG}) / "a.png", (-3600, -3600))
    assert reasons(tmp_path) == {"a.png": None}


def test_a_run_inside_the_archive_is_not_taken_for_images(finished):
    assert set(reasons(finished).values()) == {"not_an_image"}


def test_a_manifest_may_not_name_a_whole_container(tmp_path):
    write_tar(tmp_path / "s.tar", {"a.png": PNG})
    with pytest.raises(InputError, match=r"name one as s\.tar!NAME"):
        reasons(write_folder(tmp_path, {"m.csv": b"path\ns.tar\n"}) / "m.csv")
