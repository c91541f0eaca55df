import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.commands import ROOT, metrics


def test_the_wheel_and_a_git_url_each_run_the_demo_outside_the_checkout(tmp_path):
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("PYSPARK", "PYTHONPATH"))
    }

    def run(*command):
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    pip = (tmp_path / "venv/bin/python", "-m", "pip", "--quiet")
    run(sys.executable, "-m", "venv", "venv")
    run(*pip, "wheel", "--no-deps", ROOT)
    (wheel,) = tmp_path.glob("spark_bovw-*-py3-none-any.whl")
    for number, source in enumerate((wheel, f"git+{ROOT.as_uri()}")):
        run(*pip, "install", "--no-compile", source)
        run(tmp_path / "venv/bin/spark-bovw", "demo", "--out", str(number))
        assert metrics(tmp_path / str(number))["accuracy"] >= 0.97
        run(*pip, "uninstall", "--yes", "spark-bovw")
    shutil.rmtree(tmp_path / "venv")


def test_the_dockerfile_passes_its_linter():
    linter = Path(sys.executable).with_name("hadolint")
    assert subprocess.run([linter, ROOT / "deploy/Dockerfile"], check=False).returncode == 0
