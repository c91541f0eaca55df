"""Both ends of what pyproject.toml allows, and the ways to install."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.commands import ROOT, metrics
from tests.support.servers import BUILD, driver_environment

pytestmark = pytest.mark.slow

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EVERY_LIBRARY = [
    "tests/archive",
    "tests/config",
    "tests/vision/test_decode.py",
    "tests/vision/test_descriptors.py",
    "tests/networks/test_descriptor.py",
    "tests/learning/test_search.py",
    "tests/test_sklearn.py",
]
_MARKED = re.compile(r"mark\.every_engine")
# Other files build their inputs with functions that the lowest versions lack.
EVERY_ENGINE = [f for f in ROOT.glob("tests/**/test_*.py") if _MARKED.search(f.read_text())]
EVERY_CLIENT = [
    f"tests/cluster/test_stores.py::{name}[{store}]"
    for store in ("minio", "gcs", "azure", "hdfs")
    for name in ("test_odd_names_are_read", "test_a_forbidden_object_is_one_rejected_row")
]


def run(environment, program, *words, cwd=ROOT):
    """In one of the environments that the Makefile builds."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYSPARK", "PYTHONPATH"))}
    variables["PATH"] = f"{BUILD / environment / 'bin'}{os.pathsep}{os.environ['PATH']}"
    command = [BUILD / environment / "bin" / program, *words]
    ended = subprocess.run(
        command, env=variables, cwd=cwd, capture_output=True, text=True, check=False
    )
    assert ended.returncode == 0, (ended.stdout + ended.stderr)[-6000:]
    return ended.stdout


def test_the_lowest_versions_work_together(tmp_path):
    extras = PROJECT["optional-dependencies"]
    site = list(map(str, BUILD.glob("lowest/lib/*/site-packages")))
    for needed in map(Requirement, PROJECT["dependencies"] + extras["network"] + extras["heic"]):
        (least,) = (Version(each.version) for each in needed.specifier if each.operator == ">=")
        (found,) = distributions(name=needed.name, path=site)
        assert Version(found.version) == least, needed
    pytest_there = partial(run, "lowest", "python", "-m", "pytest", f"--basetemp={tmp_path}", "-qm")
    pytest_there("", *EVERY_LIBRARY, *EVERY_CLIENT)
    pytest_there("every_engine", "tests/engine", "tests/workflows/test_exploring.py")


@pytest.mark.timeout(2400)
def test_the_workflows_run_on_spark_3_5(tmp_path):
    options = "-qm", "every_engine", "--engine=spark", f"--basetemp={tmp_path}"
    run("lowest", "python", "-m", "pytest", *options, *EVERY_ENGINE)


def test_the_newest_python_runs_the_wheel_outside_the_checkout(tmp_path):
    assert run("newest", "python", "--version").startswith("Python 3.14.")
    run("newest", "spark-bovw", "demo", "--out", "demo", cwd=tmp_path)
    assert metrics(tmp_path / "demo")["accuracy"] >= 0.97
    run("newest", "python", "-m", "pytest", "-q", f"--basetemp={tmp_path}/t", *EVERY_LIBRARY[1:-1])


def test_the_wheel_for_a_platform_asks_for_all_but_pyspark(tmp_path):
    command = [ROOT / "deploy/platform-wheel.sh", tmp_path]
    wheel = subprocess.check_output(command, env=driver_environment(), text=True).strip()
    metadata = zipfile.Path(wheel, f"spark_bovw-{PROJECT['version']}.dist-info/METADATA")
    lines = metadata.read_text().splitlines()
    start = "Requires-Dist: "
    asked = [Requirement(line.removeprefix(start)) for line in lines if line.startswith(start)]
    usual = {Requirement(each).name for each in PROJECT["dependencies"]}
    assert usual - {each.name for each in asked if not each.marker} == {"pyspark"}


def test_the_dockerfile_passes_its_linter():
    linter = Path(sys.executable).with_name("hadolint")
    assert subprocess.run([linter, ROOT / "deploy/Dockerfile"], check=False).returncode == 0
