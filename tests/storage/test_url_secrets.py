"""Only those options of a URL that are known to be harmless are stored or shown."""

from types import SimpleNamespace

import pytest

from spark_bovw.common.uris import URL_OPTIONS, redacted, without_secrets
from spark_bovw.storage import connect
from spark_bovw.storage.location import Location
from tests.support.commands import TINY, cli, rows, summary
from tests.support.images import collection
from tests.support.web import web_server

SECRET_ENDINGS = [
    "?__token__=exp=1~hmac=hush",
    "?id=7&hdnts=hush",
    "?sessionid=hush&w=640",
    "?unheard_of=hush",
    "?t=hush",
    "?size=hush4f9aQ27",
    "?hush",
    "?hush=",
    "?file=a.png%3Ftoken%3Dhush",
    ";jsessionid=hush",
    "#access_token=hush",
]


@pytest.fixture
def site(monkeypatch, tmp_path):
    """Its images differ only in their query, of which it needs every part."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    connect.cache_clear()
    served = {f"/photo?ref=hush{n}": data for n, data in enumerate(collection(2).values())}

    def answer(request):
        return (200, {}, served[request.path]) if request.path in served else (403, {}, b"")

    with web_server(answer) as (host, _):
        urls = [host + path for path in served]
        (tmp_path / "urls.csv").write_text("\n".join(["url", *urls]))
        yield SimpleNamespace(urls=urls, table=tmp_path / "urls.csv", images=[*served.values()])


@pytest.fixture
def index(site, tmp_path, monkeypatch):
    """It holds URLs that are not allowed by default."""
    with monkeypatch.context() as allowing:
        allowing.setenv(URL_OPTIONS, "album,ref")
        cli("index", images=site.table, out=tmp_path / "index", config=TINY)
    return tmp_path / "index"


@pytest.mark.parametrize("ending", SECRET_ENDINGS)
def test_a_token_of_any_name_is_neither_stored_nor_shown(ending, tmp_path):
    url = f"http://127.0.0.1:9/a.png{ending}"
    (tmp_path / "urls.csv").write_text(f"url\n{url}\n")
    outcome = cli("index", images=tmp_path / "urls.csv", out=tmp_path / "out", expect=2)
    assert "would be stored" in outcome.stderr
    assert "hush" not in outcome.stderr + str(Location.parse(url)) + redacted(f"see {url}")


@pytest.mark.parametrize(
    "query", ["id=7&size=full", "file=cats%2F1.jpg", "auto=format,compress&w=640", "1712345678"]
)
def test_harmless_options_stay_part_of_the_name(query):
    url = f"http://127.0.0.1:9/photo?{query}"
    assert without_secrets(url) == str(Location.parse(url)) == url


def test_withheld_queries_stay_apart_and_are_sent(site):
    files = [Location.parse(url) for url in site.urls]
    assert len({str(file) for file in files}) == len(files)
    assert [file.read() for file in files] == site.images


def test_a_url_that_is_signed_again_keeps_its_name():
    first, second = (f"http://127.0.0.1:9/a.png?Expires={n}&Signature=x{n}" for n in (1, 2))
    assert without_secrets(first) == without_secrets(second) == "http://127.0.0.1:9/a.png"


def test_a_withheld_url_says_why_it_cannot_be_fetched(site):
    with pytest.raises(PermissionError, match="give the full URL"):
        Location.parse(without_secrets(site.urls[0])).read()


def test_an_update_with_allowed_options_describes_nothing(site, index, monkeypatch):
    monkeypatch.setenv(URL_OPTIONS, "*")
    cli("index", images=site.table, out=index)
    assert (summary(index)["described"], [*rows(index / "images")]) == (0, site.urls)


def test_stored_urls_are_still_fetched(site, index, tmp_path):
    cli("select", index=index, out=tmp_path / "set", **{"as": "folders"})
    copies = {file.read_bytes() for file in (tmp_path / "set").rglob("*.png")}
    assert copies == {*site.images}


def test_an_example_is_fetched_with_its_query(site, index):
    assert "ref=hush" in cli("similar", index=index, image=site.urls[0]).stdout


def test_forget_erases_only_the_stored_url_that_is_named(site, index, tmp_path):
    (tmp_path / "gone.csv").write_text(f"path\n{site.urls[0]}\n")
    cli("forget", images=tmp_path / "gone.csv", **{"from": index})
    assert [*rows(index / "images")] == site.urls[1:]


@pytest.mark.every_engine
def test_stored_urls_are_updated_but_no_new_one_is_stored(site, index):
    cli("index", images=site.table, out=index)
    with site.table.open("a") as table:
        table.write(f"\n{site.urls[0]}&sessionid=hush")
    assert (
        f"{URL_OPTIONS}='ref,sessionid'"
        in cli("index", images=site.table, out=index, expect=2).stderr
    )
    assert [*rows(index / "images")] == site.urls


@pytest.mark.parametrize("command", ["run", "evaluate", "predict", "inspect"])
def test_no_command_stores_or_shows_a_token(command, site, model, tmp_path):
    lines = (f"{url},{'slant' if n % 2 else 'down'}\n" for n, url in enumerate(site.urls))
    site.table.write_text("url,label\n" + "".join(lines) + f"{site.urls[0]}-dead,down\n")
    out = tmp_path / "out"
    options = {"out": out, "model": model}
    options = {"run": {"out": out, "config": TINY}, "inspect": {}}.get(command, options)
    outcome = cli(command, images=site.table, expect=0 if command == "inspect" else 2, **options)
    assert "hush" not in outcome.stdout + outcome.stderr
    assert not [file for file in out.rglob("*") if file.is_file() and file.stat().st_size]


def test_a_run_stores_no_token_from_its_labels(site, archive, tmp_path):
    site.table.write_text(f"url,label\n{site.urls[0]},down\n")
    out = tmp_path / "out"
    outcome = cli("run", images=archive, labels=site.table, out=out, config=TINY, expect=2)
    assert "would be stored" in outcome.stderr
    assert "hush" not in outcome.stdout + outcome.stderr
    assert not [file for file in out.rglob("*") if file.is_file() and file.stat().st_size]
