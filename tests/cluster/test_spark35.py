import subprocess
import sys

import pytest

from tests.support.commands import ROOT
from tests.support.servers import driver_environment

pytestmark = pytest.mark.slow

END_TO_END = [  # Between them, they run every kind of query.
    "tests/workflows/test_run.py::test_two_classes_untidy_files_and_repeats",
    "tests/workflows/test_run.py::test_no_test_image_influences_the_model[scalable]",
    "tests/workflows/test_predict.py::test_a_rerun_follows_changes_and_removals",
    "tests/workflows/test_index.py::test_training_and_predicting_on_an_index_open_only_what_it_lacks",
    "tests/stages/test_splits.py::test_groups_larger_than_the_quota_still_give_each_class_a_test_side",
    "tests/stages/test_tables.py::test_tasks_list_what_the_driver_does",
    "tests/workflows/test_exploring.py::test_copies_are_grouped_and_then_straddle_no_split",
    "tests/workflows/test_tags.py::test_columns_with_several_marks_train_a_tagger",
    "tests/test_ml.py::test_text_labels_unreadable_rows_and_the_saved_model",
]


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
