import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import ROOT, metrics

pytestmark = pytest.mark.slow


def test_a_git_url_installs_a_wheel_that_runs_the_demo_outside_the_checkout(tmp_path):
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("PYSPARK", "PYTHONPATH"))
    }

    def run(*command):
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    pip = (tmp_path / "venv/bin/python", "-m", "pip", "--quiet")
    run(sys.executable, "-m", "venv", "venv")
    run(*pip, "wheel", "--no-deps", f"git+{ROOT.as_uri()}")
    (wheel,) = tmp_path.glob("spark_bovw-*-py3-none-any.whl")
    run(*pip, "install", "--no-compile", wheel)
    run(tmp_path / "venv/bin/spark-bovw", "demo", "--out", "demo")
    assert metrics(tmp_path / "demo")["accuracy"] >= 0.97
    shutil.rmtree(tmp_path / "venv")


def test_the_dockerfile_passes_its_linter():
    linter = Path(sys.executable).with_name("hadolint")
    assert subprocess.run([linter, ROOT / "deploy/Dockerfile"], check=False).returncode == 0
