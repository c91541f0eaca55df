from spark_bovw.engine import Stages
from spark_bovw.engine.checkpoints import StageRecord, with_retries
from spark_bovw.storage.location import Location


def test_a_stage_whose_folder_another_job_removed_is_done_again(engine, tmp_path):
    attempts = []

    def work(folder):
        (folder / "first").write(b"x")
        if not attempts:
            folder.delete()
        attempts.append(folder)
        (folder / "second").write(b"x")
        return StageRecord()

    with_retries(
        lambda: Stages(Location.parse(tmp_path), engine).run("stage", StageRecord, None, work)
    )
    assert {child.name for child in attempts[0].children()} >= {"first", "second"}
    assert len(attempts) == 2
