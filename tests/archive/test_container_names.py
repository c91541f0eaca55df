import io
import struct
import tarfile
import zipfile
import zlib

import pytest

from tests.support.archives import PNG, counts, survey
from tests.support.images import write_zip


def legacy_zip(file, names, encoding, *, unicode_paths=False):
    """With no UTF-8 flag. `unicode_paths` adds Info-ZIP's field with each name in UTF-8."""
    blanks = [str(n) * len(name.encode(encoding)) for n, name in enumerate(names)]
    with zipfile.ZipFile(file, "w") as archive:
        for name, blank in zip(names, blanks, strict=True):
            info = zipfile.ZipInfo(blank)
            if unicode_paths:
                field = struct.pack("<BI", 1, zlib.crc32(name.encode(encoding))) + name.encode()
                info.extra = struct.pack("<HH", 0x7075, len(field)) + field
            archive.writestr(info, PNG)
    data = file.read_bytes()
    for name, blank in zip(names, blanks, strict=True):
        data = data.replace(blank.encode(), name.encode(encoding))
    file.write_bytes(data)
    return file


@pytest.mark.parametrize("slash", ["/", "\\"])
def test_a_zip_from_windows_is_in_code_page_437(tmp_path, slash):
    file = legacy_zip(tmp_path / "s.zip", [f"Bär{slash}1.png", f"Büro{slash}1.png"], "cp437")
    assert counts(file) == {"/Bär": 1, "/Büro": 1}


def test_another_code_page_is_a_setting_and_merges_nothing_without(tmp_path):
    names = ["表A/1.png", "表B/1.png"]  # The first letter's second byte is a backslash.
    file = legacy_zip(tmp_path / "s.zip", names, "cp932")
    assert len(counts(file)) == 2
    assert counts(file, name_encoding="cp932") == {"/表A": 1, "/表B": 1}
    assert counts(legacy_zip(file, names, "cp932", unicode_paths=True)) == {"/表A": 1, "/表B": 1}


def test_a_tar_in_a_code_page(tmp_path):
    with tarfile.open(tmp_path / "s.tar", "w", format=tarfile.GNU_FORMAT, encoding="latin1") as tar:
        for name in ("Bär/1.png", "Büro/1.png"):
            header = tarfile.TarInfo(name)
            header.size = len(PNG)
            tar.addfile(header, io.BytesIO(PNG))
    assert counts(tmp_path) == {"/B\\xe4r": 1, "/B\\xfcro": 1}
    assert counts(tmp_path, name_encoding="latin1") == {"/Bär": 1, "/Büro": 1}


def test_no_two_members_share_a_name(tmp_path):
    write_zip(tmp_path / "s.zip", dict.fromkeys(("a/1", "a/1#2", "a\\1", "./a/1"), PNG))
    assert len(survey(tmp_path)) == 4


def test_deflate64_is_refused_by_name(tmp_path):
    data = bytearray(write_zip(tmp_path / "s.zip", {"a.png": PNG}).read_bytes())
    data[8] = data[data.rindex(b"PK\1\2") + 10] = 9
    (tmp_path / "s.zip").write_bytes(data)
    assert "Deflate64" in survey(tmp_path)["s.zip!a.png"].detail


def test_a_sparse_member_is_refused_by_name(tmp_path):
    header = tarfile.TarInfo("a.png")
    header.size = len(PNG)
    header.pax_headers = {"GNU.sparse.size": str(len(PNG) + 512), "GNU.sparse.map": f"0,{len(PNG)}"}
    with tarfile.open(tmp_path / "s.tar", "w") as tar:
        tar.addfile(header, io.BytesIO(PNG))
    assert "sparse" in survey(tmp_path)["s.tar!a.png"].detail
