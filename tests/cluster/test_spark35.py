import subprocess
import sys

from tests.support.commands import ROOT
from tests.support.servers import driver_environment

END_TO_END = [f"tests/workflows/test_{name}.py" for name in ("run", "predict", "index")]
END_TO_END += ["tests/stages", "tests/test_ml.py"]


def test_the_end_to_end_tests_pass_on_spark_3_5(tmp_path):
    older = ROOT / "build/spark35"
    options = {
        "cwd": ROOT,
        "env": driver_environment(PYTHONPATH=str(older), SPARK_HOME=str(older / "pyspark")),
    }
    version = subprocess.check_output(
        [sys.executable, "-c", "import pyspark; print(pyspark.__version__)"], **options
    )
    assert version.startswith(b"3.5.")
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}", *END_TO_END]
    ended = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert ended.returncode == 0, ended.stdout[-6000:]
