import re
import subprocess
import sys

import pytest

from spark_bovw.cli import app


def ask(*words):
    command = [sys.executable, "-X", "importtime", "-m", "spark_bovw", *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("words", "status"), [("--help", 0), ("run --help", 0), ("run --ot x", 2)])
def test_help_and_a_mistaken_flag_load_no_slow_library(words, status):
    ended = ask(*words.split())
    loaded = set(re.findall(r"\| +(\S+)$", ended.stderr, re.M))
    assert ended.returncode == status
    assert "typer" in loaded
    assert not loaded & {"numpy", "pyarrow", "rich.console"}


def test_help_lists_every_command_once_with_the_single_stages_last():
    text = ask("--help").stdout
    listed = re.findall(r"^  ([a-z]+)  ", text, re.M)
    assert sorted(listed) == sorted(each.callback.__name__ for each in app.registered_commands)
    assert re.findall(r"^(\S.*):$", text, re.M)[-1] == "Single stages of run"
