"""Neither a wrong --images nor a read that fails costs an index or predictions a good row."""

import shutil
from types import SimpleNamespace

import pytest

from spark_bovw.storage import connect, web
from tests.support.commands import TINY, cli, rows, summary, train
from tests.support.images import collection, write_folder, write_tar
from tests.support.watching import opened_in
from tests.support.web import web_server

OURS = collection(3)
NAMESAKES = collection(3, seed=1)


@pytest.fixture(params=["index", "predict"])
def job(request, model, tmp_path):
    out = tmp_path / "out"
    options = {"config": TINY} if request.param == "index" else {"model": model}
    table = out / ("images" if request.param == "index" else "predictions")

    def run(images, *settings, **more):
        return cli(request.param, *settings, images=images, out=out, **options | more)

    return SimpleNamespace(run=run, rows=lambda: rows(table), out=out, table=table)


@pytest.fixture
def site(monkeypatch, tmp_path):
    """A table of URLs. `statuses` has the answers of the paths that fail."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(web, "RETRY_SECONDS", 0.01)
    connect.cache_clear()
    served = {f"/{path}": data for path, data in OURS.items()}
    statuses = {}

    def answer(request):
        status = statuses.get(request.path, 200)
        return status, {}, served[request.path] if status == 200 else b""

    with web_server(answer) as (host, _):
        table = tmp_path / "urls.csv"
        table.write_text("\n".join(["url", *(host + path for path in served)]))
        yield SimpleNamespace(host=host, table=table, served=served, statuses=statuses)


@pytest.mark.every_engine
def test_another_folder_with_the_same_names_is_refused_unread(job, tmp_path):
    job.run(write_folder(tmp_path / "ours", OURS))
    before = job.rows()
    other = write_folder(tmp_path / "other", NAMESAKES)
    with opened_in(other) as opened:
        assert "nothing was changed" in job.run(other, expect=2).stderr
    assert job.rows() == before
    assert opened == set()


def test_another_folder_with_the_same_sizes_is_refused(job, tmp_path):
    for name, files in (("ours", OURS), ("other", NAMESAKES)):
        write_folder(tmp_path / name, {path: data.ljust(9000) for path, data in files.items()})
    job.run(tmp_path / "ours")
    before = job.rows()
    assert "lacks at least 9" in job.run(tmp_path / "other", expect=2).stderr
    assert job.rows() == before
    assert (job.table / "_SUCCESS").exists()


def test_another_folder_is_taken_when_the_user_says_so(job, tmp_path):
    job.run(write_folder(tmp_path / "ours", OURS))
    job.run(write_folder(tmp_path / "other/new", NAMESAKES).parent, drop_missing=True)
    assert job.rows().keys() == {f"new/{path}" for path in NAMESAKES}


def test_a_part_of_the_archive_is_refused_however_large(job, tmp_path):
    archive = write_folder(tmp_path / "images/most", OURS).parent
    write_folder(archive, {"one.png": NAMESAKES["down/000.png"]})
    job.run(archive)
    assert "--only" in job.run(archive / "most", expect=2).stderr


def test_an_archive_may_move_while_its_files_are_renamed_and_a_few_deleted(job, tmp_path):
    job.run(write_folder(tmp_path / "old", OURS))
    shutil.copytree(tmp_path / "old", tmp_path / "new/sorted")
    (tmp_path / "new/sorted/down/000.png").unlink()
    job.run(tmp_path / "new")
    assert job.rows().keys() == {f"sorted/{path}" for path in OURS} - {"sorted/down/000.png"}


def test_the_index_of_another_archive_is_refused(archive, tmp_path):
    other = write_folder(tmp_path / "other", NAMESAKES)
    train(other, tmp_path / "run")
    options = {"model": tmp_path / "run", "out": tmp_path / "out"}
    cli("predict", images=archive, **options)
    refusal = cli("predict", index=tmp_path / "run", expect=2, **options)
    assert "nothing was changed" in refusal.stderr


@pytest.mark.every_engine
@pytest.mark.parametrize("status", [503, 403])
def test_a_url_that_fails_keeps_its_row(job, site, status):
    job.run(site.table)
    before = job.rows()
    site.statuses["/down/000.png"] = status
    assert "keep their earlier rows: 1" in job.run(site.table).stderr
    assert job.rows() == before
    assert summary(job.out)["unread"] == 1
    assert summary(job.out)["dropped"] == 0


def test_a_url_that_changed_while_it_failed_is_read_later(job, site):
    job.run(site.table)
    url = f"{site.host}/down/000.png"
    earlier = job.rows()[url]["hash"]
    site.statuses["/down/000.png"] = 503
    site.served["/down/000.png"] = NAMESAKES["slant/000.png"]
    job.run(site.table)
    site.statuses.clear()
    job.run(site.table)
    assert job.rows()[url]["hash"] not in (earlier, None)


def test_a_dead_link_is_no_passing_failure(job, site):
    job.run(site.table)
    site.statuses["/down/000.png"] = 404
    job.run(site.table)
    assert job.rows()[f"{site.host}/down/000.png"]["reason"] == "missing"


def test_a_site_that_refuses_all_ends_the_job_and_changes_nothing(job, site):
    job.run(site.table)
    before = job.rows()
    site.statuses |= dict.fromkeys(site.served, 403)
    assert "9 files that were read before" in job.run(site.table, expect=2).stderr
    assert job.rows() == before


def test_the_members_of_a_shard_that_fails_keep_their_rows(job, site, tmp_path):
    site.served["/a.tar"] = write_tar(tmp_path / "a.tar", NAMESAKES).read_bytes()
    with site.table.open("a") as table:
        table.writelines(f"\n{site.host}/a.tar!{path}" for path in list(NAMESAKES)[:2])
    job.run(site.table)
    before = job.rows()
    site.statuses["/a.tar"] = 503
    job.run(site.table)
    assert job.rows() == before


def test_a_new_model_leaves_the_old_label_of_a_url_that_fails(site, model, finished, tmp_path):
    options = {"images": site.table, "out": tmp_path / "out"}
    url = f"{site.host}/down/000.png"
    cli("predict", model=model, **options)
    before = rows(tmp_path / "out/predictions")[url]
    site.statuses["/down/000.png"] = 503
    cli("predict", model=finished, **options)
    assert rows(tmp_path / "out/predictions")[url] == before
    site.statuses.clear()
    cli("predict", model=finished, **options)
    assert rows(tmp_path / "out/predictions")[url]["model_id"] != before["model_id"]
