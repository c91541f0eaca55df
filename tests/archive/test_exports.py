"""Labels as labelling tools, spreadsheets and other machines write them."""

import csv
import json
from datetime import date

import odf.opendocument
import odf.table
import openpyxl
import pandas as pd
import pytest

from spark_bovw.archive.entries import as_label, tags_of
from spark_bovw.archive.label_tables.search import as_served
from spark_bovw.archive.label_tables.spreadsheet import as_csv
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from tests.support.archives import PNG, counts, labels, tree
from tests.support.images import write_folder

TRUTH = {"pictures/1.png": "ash", "pictures/my photo (2).png": "elm", "pictures/11.png": "oak"}


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path, dict.fromkeys(TRUTH, PNG))


def saved(file, rows):
    with file.open("w", newline="", encoding="utf-8") as text:
        csv.writer(text).writerows(rows)
    return file


def read(file):
    return {name: label for name, (label, _) in labels(file).items()}


def uploaded(path):
    name = path.partition("/")[2].replace(" ", "_").replace("(", "").replace(")", "")
    return f"/data/upload/3/0a1b2c3d-{name}"


def served(path):
    return f"http://127.0.0.1:9/data/local-files/?d=work/{path.replace(' ', '%20')}"


@pytest.mark.parametrize("link", [uploaded, served, lambda path: f"/data/local-files/?d={path}"])
@pytest.mark.parametrize("control", ["choice", "species"])
def test_label_studios_csv_and_json(folder, link, control):
    header = ["annotation_id", "annotator", control, "created_at", "id", "image", "lead_time"]
    rows = [[n, 1, c, "2024", 11 - n, link(p), 2.5] for n, (p, c) in enumerate(TRUTH.items())]
    (folder / "short.json").write_text(
        json.dumps([dict(zip(header, r, strict=True)) for r in rows])
    )
    assert read(saved(folder / "t.csv", [header, *rows])) == read(folder / "short.json") == TRUTH


def test_label_studios_whole_json_gives_only_what_people_chose(folder):
    def answer(label, **more):
        return {"result": [{"type": "choices", "value": {"choices": [label]}}], **more}

    tasks = [
        {
            "data": {"image": uploaded(p)},
            "annotations": [answer("x", was_cancelled=True), answer(c)],
        }
        for p, c in TRUTH.items()
    ]
    tasks[0] |= {"annotations": [], "predictions": [answer("guess")]}
    file = folder / "export.json"
    file.write_text(json.dumps(tasks))
    assert read(file) == TRUTH | {"pictures/1.png": None}
    tasks[1]["annotations"].append(answer("oak"))
    file.write_text(json.dumps(tasks))
    with pytest.raises(InputError, match="disagree about pictures/my photo"):
        read(file)


def test_coco_beside_its_images(folder):
    coco = {
        "images": [{"id": n, "file_name": p.partition("/")[2]} for n, p in enumerate(TRUTH)],
        "categories": [{"id": 7, "name": "ash"}, {"id": 0, "name": "elm"}],
        "annotations": [{"image_id": i, "category_id": c} for i, c in ((0, 7), (0, 7), (1, 0))],
    }
    (folder / "annotations").mkdir()
    file = folder / "annotations/instances.json"
    file.write_text(json.dumps(coco))
    assert read(file) == TRUTH | {"pictures/11.png": None}
    coco["annotations"].append({"image_id": 0, "category_id": 0})
    file.write_text(json.dumps(coco))
    assert read(file)["pictures/1.png"] == as_label(["ash", "elm"])
    coco["categories"].pop()
    file.write_text(json.dumps(coco))
    with pytest.raises(InputError, match="does not list both"):
        read(file)


def test_cvats_tags_come_before_its_shapes(folder):
    images = (
        f'<image name="{p}"><box label="leaf"/><tag label="{c}"/></image>' for p, c in TRUTH.items()
    )
    (folder / "annotations.xml").write_text(f"<annotations>{''.join(images)}</annotations>")
    assert read(folder / "annotations.xml") == TRUTH


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.json", '{"a": 1}'), ("a.json", "[1]"), ("a.xml", "<a/>"), ("a.xlsx", "x")],
)
def test_other_documents_are_refused_by_name(folder, name, text):
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: it"):
        read(folder / name)


@pytest.mark.parametrize("name", ["t.xlsx", "t.ods"])
def test_a_workbooks_numbers_and_text_stay_as_they_show(folder, name):
    given = dict(zip(TRUTH, (3, "007", 1.5), strict=True))
    with pd.ExcelWriter(folder / name, "odf" if name == "t.ods" else "openpyxl") as book:
        pd.DataFrame([["Read me first"]]).to_excel(book, sheet_name="Notes")
        table = pd.DataFrame({"File name": given.keys(), "Class": given.values()})
        table.to_excel(book, sheet_name="Trees", index=False, startrow=2, startcol=1)
    assert read(folder / name) == {path: str(label) for path, label in given.items()}


def test_a_workbooks_merged_cells_dates_and_second_table(folder):
    book = openpyxl.Workbook()
    file = folder / "t.xlsx"
    for row in [("path", "label"), *TRUTH.items()]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(file)
    assert list(read(file).values()) == ["ash", "oak", "ash"]
    book.active["B4"] = date(2024, 1, 2)
    book.save(file)
    with pytest.raises(InputError, match="line 4: label holds the date or time 2024-01-02"):
        read(file)
    book.copy_worksheet(book.active)
    book.save(file)
    with pytest.raises(InputError, match="Sheet, Sheet Copy each hold a table"):
        read(file)


@pytest.mark.parametrize(
    "cell",
    [
        '["ash", "elm"]',
        "['ash', 'elm']",
        "['ash' 'elm']",
        "('ash', 'elm')",
        "{'elm', 'ash'}",
        "[ash, elm]",
        "{ash,elm}",
        '{"choices": ["ash", "elm"]}',
        '[{"x": 1, "rectanglelabels": ["ash"]}, {"x": 2, "rectanglelabels": ["elm", "ash"]}]',
        '[{"taxonomy": [["ash"], ["elm"]]}]',
    ],
)
def test_a_list_in_a_cell_is_tags(folder, cell):
    rows = [("path", "label"), *zip(TRUTH, (cell, "oak", "[]"), strict=True)]
    found = read(saved(folder / "t.csv", rows))
    assert [tags_of(found[path]) for path in TRUTH] == [["ash", "elm"], ["oak"], []]


def test_lists_of_one_are_classes(folder):
    rows = [("path", "label"), *((path, [label]) for path, label in TRUTH.items())]
    assert read(saved(folder / "t.csv", rows)) == TRUTH


@pytest.mark.parametrize("cell", ["[0, 1, 0]", "[0.2 0.8]", '{"ash": 1}', "['ash', "])
def test_a_cell_that_lists_no_names_is_refused(folder, cell):
    with pytest.raises(InputError, match="line 2: the label"):
        read(saved(folder / "t.csv", [("path", "label"), ("pictures/1.png", cell)]))


@pytest.mark.parametrize("label", ["[x]", "['a', 'b']", "{}", "(none)", "[a] or [b]"])
def test_our_own_tables_keep_a_label_that_looks_like_a_list(folder, label):
    rows = [[f"{folder}/pictures/1.png", label]]
    (folder / "t.csv").write_bytes(as_csv(["path", "label"], rows, Location.parse(folder)))
    assert read(folder / "t.csv") == {"pictures/1.png": label}


@pytest.mark.parametrize(
    "start",
    [
        "pictures\\",
        ".\\pictures\\",
        "D:\\work\\trees\\pictures\\",
        "d:/work/PICTURES/",
        "file:///D:/work/other%20name/",
        "\\\\server\\share\\trees\\",
        "/home/someone/trees/",
    ],
)
def test_paths_from_another_machine_match_by_their_longest_tail(tmp_path, start):
    tree(tmp_path, "pictures/{ash,elm}/{0,1}.png pictures/elm/2.png")
    rows = [(f"{start}{c}\\{n}.png", c) for c in ("ash", "elm") for n in range(3)]
    file = saved(tmp_path / "t.csv", [("path", "label"), *rows])
    found = read(file)  # One is gone, and another file has its name.
    assert len(found) == 5
    assert all(path.split("/")[1] == label for path, label in found.items())
    if start[0] != "/":
        assert counts(tmp_path / "pictures", file) == {"/ash": 2, "/elm": 3}


def test_each_annotator_may_have_another_start(folder):
    starts = ("C:\\Users\\a\\", "\\\\nas\\photos\\", "")
    rows = [(s + p, c) for s, (p, c) in zip(starts, TRUTH.items(), strict=True)]
    assert read(saved(folder / "t.csv", [("path", "label"), *rows])) == TRUTH


@pytest.mark.parametrize(
    ("names", "typed", "doubt"),
    [
        ("{a,b}/x/1.png", ["D:\\x\\1.png"], r"may be a/x/1\.png or b/x/1\.png"),
        ("a/1.png", ["D:\\w\\may\\1.png", "D:\\w\\june\\1.png"], r"a/1\.png may be D:/w/may/1"),
    ],
)
def test_an_ambiguous_tail_is_refused(tmp_path, names, typed, doubt):
    file = saved(tree(tmp_path, names) / "t.csv", [("path", "label"), *((p, "a") for p in typed)])
    with pytest.raises(InputError, match=doubt):
        read(file)


def test_a_long_list_of_records_keeps_its_labels(folder):
    records = [{"image": path, "choice": label} for path, label in TRUTH.items()] * 400
    (folder / "long.json").write_text(json.dumps(records))
    assert read(folder / "long.json") == TRUTH


def test_label_studios_choice_comes_before_an_imported_label(folder):
    rows = [[1, 1, label, path, "old"] for path, label in TRUTH.items()]
    header = ["annotation_id", "annotator", "choice", "image", "label"]
    assert read(saved(folder / "t.csv", [header, *rows])) == TRUTH


def test_one_hot_lists_of_two_classes_are_refused(folder):
    rows = [("path", "label"), *zip(TRUTH, ("[1, 0]", "[0, 1]", "[1, 0]"), strict=True)]
    with pytest.raises(InputError, match="a mark for each class"):
        read(saved(folder / "t.csv", rows))


def test_cvats_subsets_and_repeated_boxes(folder):
    named = zip(TRUTH, ("Train", "Test", "Validation"), strict=True)
    boxes = '<box label="0"/>' * 2
    images = "".join(f'<image name="{p}" subset="{s}">{boxes}</image>' for p, s in named)
    file = folder / "annotations.xml"
    file.write_text(f"<annotations>{images}</annotations>")
    assert list(map(labels(file).get, TRUTH)) == [("0", s) for s in ("train", "test", "validation")]
    file.write_text(file.read_text().replace("Validation", "batch 2"))
    with pytest.raises(InputError, match="the split is 'batch 2'"):
        read(file)


def test_a_merged_cell_that_hides_another_label_is_refused(folder):
    pd.DataFrame({"label": TRUTH.values(), "path": list(TRUTH)}).to_excel(
        folder / "t.ods", engine="odf"
    )
    book = odf.opendocument.load(folder / "t.ods")
    book.getElementsByType(odf.table.TableCell)[4].setAttribute("numberrowsspanned", 2)
    book.save(folder / "t.ods")
    with pytest.raises(InputError, match="merged"):
        read(folder / "t.ods")


def test_another_sites_upload_folder_stays_a_url():
    url = "http://127.0.0.1:9/data/upload/2020/a.jpg"
    assert as_served(url) == url
