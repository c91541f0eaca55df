"""spark-submit with keys in its properties alone, on a store that sometimes fails."""

import pytest

from tests.support.commands import rows
from tests.support.servers import driver_environment, properties, submit
from tests.support.stores import moto

pytestmark = pytest.mark.slow

_PROPERTIES = {
    "AWS_ENDPOINT_URL": "spark.hadoop.fs.s3a.endpoint",
    "AWS_ACCESS_KEY_ID": "spark.hadoop.fs.s3a.access.key",
    "AWS_SECRET_ACCESS_KEY": "spark.hadoop.fs.s3a.secret.key",
}


@pytest.mark.parametrize("failures", [2, 10**6])
def test_a_failure_is_tried_again_and_never_rejects_an_image(failures, files, model, tmp_path):
    faults = {"/bucket/faulty/down/001.png": failures}
    with moto(None, faults) as served:
        for path, data in files.items():
            served.put(f"faulty/{path}", data)
        conf = {name: served.environment.pop(variable) for variable, name in _PROPERTIES.items()}
        ended = submit(
            "predict",
            spark=["--master", "local[2]", *properties(conf)],
            environment=driver_environment(**served.environment, SPARK_BOVW_RETRY_SECONDS="2"),
            model=model,
            images="s3://bucket/faulty",
            out=tmp_path,
        )
    if any(faults.values()):
        assert ended.returncode == 1
        assert failures == 10**6
        assert "error: s3://bucket/faulty/down/001.png" in ended.stdout
        assert not (tmp_path / "predictions").exists()
    else:
        assert ended.returncode == 0, ended.stdout[-3000:]
        assert [row["status"] for row in rows(tmp_path / "predictions").values()] == ["ok"] * 30
