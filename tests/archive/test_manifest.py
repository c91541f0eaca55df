import pytest

from spark_bovw.archive.label_tables.manifest import Manifest
from spark_bovw.archive.label_tables.spreadsheet import as_cell
from spark_bovw.archive.listing import Archive
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location

CLEAN = "path,label,split,group\na/1.png,007,train,g\nb/é 2.png,NA,test,\n"
EXPECTED = [("a/1.png", "007", "train", "g"), ("b/é 2.png", "NA", "test", None)]


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "m.csv").write_bytes(text.encode(encoding))
    files = Archive.at(Location.parse(tmp_path / "m.csv")).few_files(IngestOptions())
    entries = [entry for file in files for entry in file.wanted]
    return [(entry.image_id, entry.label, entry.split, entry.group) for entry in entries]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("path,label", "Path,LABEL").replace("train", "Train"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Our images; by path, as of May,,,\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",,\n").replace("007", '"007"'),
        CLEAN.replace("a/1", ".\\a\\1"),
        CLEAN + CLEAN,
        CLEAN.replace("path,label,split", "File Name,Class,Data set"),
        CLEAN.replace("path", "photo").replace("\n", ",7\n").replace("group,7", "group,id"),
        CLEAN.replace("group\n", "group,note\n").replace(
            "g\n", 'g,"Seen twice,\nor so, I think"\n'
        ),
        "path,007,NA,split,group\na/1.png,1,0,train,g\nb/é 2.png,0.0,TRUE,test,\n",
    ],
)
def test_as_spreadsheets_save_it(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("what,kind\na,x\n", "no header with a column named path"),
        ("a.png,3,4,cat\n", "no header with a column named path"),
        ("front,back,label\na.png,b.png,x\n", "path_field to one of front, back, label"),
        ("path,class,category\na.png,x,y\n", "label_field to one of class, category"),
        ("path,a,b,c\nx.png,1,0,0\ny.png,n/a,1,0\nz.png,0,0,1\n", "line 3: the class column a"),
        pytest.param(
            "path,cat,dog\n" + "a.png,1,0\n" * 1000 + "b.png,1,1\n",
            "line 1002: both cat and dog",
            id="late tags",
        ),
        ('path,label,note\na.png,x,"5 inch\nb.png,y,\n', "line 2: a cell spans lines"),
        ('path,label,note\na.png,x,"5\nb.png,y\nc.png,y,6"\n', "line 2: a cell spans lines"),
        ('id,label,note\na,x,"5\nb,y,\nc,y,6"\nd,y,\n', "line 2: a cell spans lines"),
        ('path,label\n"a.png,x\nb.png",y\n', "line 2: a cell spans lines"),
        ("path,label,Label\na.png,x,y\n", "two columns are named label"),
        ("path,label\na.png,x\na.png,y\n", "lines 2 and 3 disagree about a.png"),
        ("path,label\na,b.png,x\n", "line 2: more cells than the header"),
        ('path,label\na.png,"x\nb.png,y\n', "line 2: a cell spans lines"),
        ("path,label\n,x\n", "line 2: the path is empty"),
        ("path,split\na.png,tran\n", "the split is 'tran'"),
    ],
)
def test_an_ambiguous_file_gets_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(InputError, match="not UTF-8"):
        read(tmp_path, CLEAN, encoding)


@pytest.mark.parametrize("name", ["cat.JPG", "walk.mp4"])
def test_an_image_in_the_place_of_a_table_is_no_matter_of_encoding(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff\xd8\xff\0")
    with pytest.raises(InputError, match=f"{name}: it is not a table; give a CSV file"):
        Manifest(Location.parse(tmp_path / name)).columns(IngestOptions())


@pytest.mark.parametrize("label", ["=1+1", "+x", "-x", "@x", "'=x", "007", "1e5", "1-2", "TRUE"])
def test_text_that_a_spreadsheet_would_change_is_guarded_and_read_back(tmp_path, label):
    assert as_cell(label) == f"'{label}"
    assert read(tmp_path, f"path,label\na.png,{as_cell(label)}\n")[0][1] == label


@pytest.mark.parametrize("label", ["cat", "7", "120", "'tis", "3 cats"])
def test_other_text_is_left_alone(tmp_path, label):
    assert as_cell(label) == label == read(tmp_path, f"path,label\na.png,{label}\n")[0][1]


@pytest.mark.parametrize("label", ["cat ", " cat", "a\nb", "'a '", " ", "'", "''", "= "])
def test_labels_that_reading_would_trim_come_back_whole(tmp_path, label):
    assert read(tmp_path, f'path,label\na.png,"{as_cell(label)}"\n')[0][1] == label


@pytest.mark.parametrize(
    "text",
    [
        "my a.png cat\nb.JPG dog\n",
        "my a.png,cat\nb.JPG,dog",
        "my a.png\tcat\t0\t9\nb.JPG\tdog\t1\t8\n",
    ],
)
def test_a_list_needs_no_header(tmp_path, text):
    assert [row[:2] for row in read(tmp_path, text)] == [("b.JPG", "dog"), ("my a.png", "cat")]
