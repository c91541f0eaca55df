"""Chromium, which reaches no host."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

HOSTILE = ("<img src=x onerror=alert(1)>", '"><script>document.write(6*7)<', "猫 $x$ {{7}} [b]")


@contextmanager
def opened(file):
    """The page, which may raise no error, open no dialog and fetch nothing."""
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    flags, faults = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"], []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=browser, args=flags).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.dismiss() or dialog.message))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.goto(file.as_uri())
        yield page
    assert faults == []


def saved(page, file):
    """Press the review page's button. Gives the name that it proposed."""
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(file)
    return download.value.suggested_filename
