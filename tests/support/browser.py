"""Chromium and Firefox, which reach no host but loopback."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

HOSTILE = ("<img src=x onerror=alert(1)>", '"><script>document.write(6*7)<', "猫 $x$ {{7}} [b]")
BROWSERS = ["chromium", pytest.param("firefox", marks=pytest.mark.slow)]

_ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_CLOSED_PROXY = {"type": 1, "failover_direct": False, "http_port": 9, "ssl_port": 9}
_CLOSED_PROXY |= {"http": "127.0.0.1", "ssl": "127.0.0.1"}
# Playwright is not told of Firefox's downloads, so the page keeps the file instead.
_KEEP_DOWNLOAD = """() => {
    URL.createObjectURL = (blob) => (window.blob = blob, "#");
    HTMLAnchorElement.prototype.click = function () { window.proposed = this.download; };
}"""


@contextmanager
def launched(name):
    if not (program := shutil.which(name) or shutil.which(f"{name}-esr")):
        pytest.skip(f"needs {name} on the PATH")
    with sync_playwright() as driver:
        if name == "firefox":
            prefs = {f"network.proxy.{key}": value for key, value in _CLOSED_PROXY.items()}
            options = {"firefox_user_prefs": prefs | {"network.dns.disabled": True}}
            options["channel"] = "moz-firefox"
        else:
            options = {"args": [_ONLY_LOOPBACK, "--disable-quic"]}
        with getattr(driver, name).launch(executable_path=program, **options) as browser:
            yield browser


@contextmanager
def shown(browser, file, width=1280, height=720, *, may_fail=False):
    """The page in a file or at an address. It may raise no error and open no dialog.

    No request may fail, unless `may_fail` is set.
    """
    faults = []

    def on_dialog(dialog):
        dialog.dismiss()
        faults.append(dialog.message)

    def on_console(line):
        if line.type == "error" and not may_fail:
            faults.append(line.text)

    with browser.new_context(viewport={"width": width, "height": height}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", on_dialog)
        page.on("console", on_console)
        page.goto(file if isinstance(file, str) else file.as_uri())
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert faults == []


@contextmanager
def opened(file, width=1280):
    with launched("chromium") as browser, shown(browser, file, width) as page:
        yield page


def saved(page, file):
    """Press the review page's button. Gives the name that it proposed."""
    if page.context.browser.browser_type.name == "chromium":
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(file)
        return download.value.suggested_filename
    page.evaluate(_KEEP_DOWNLOAD)
    page.click("#save")
    file.write_bytes(bytes(page.evaluate("async () => [...await blob.bytes()]")))
    return page.evaluate("proposed")
