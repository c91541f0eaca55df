"""What the DAGs are made of. Airflow never imports the product; it only runs spark-submit."""

from collections.abc import Callable

import bovw_site as site
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Connection, Context, Param


def settings_param(*defaults: str) -> Param:
    return Param(list(defaults), type=["array", "null"], description="KEY=VALUE, as for --set")


def submit(
    job: str,
    options: Callable[[Context], dict[str, object]],
    *,
    retries: int = 2,
    with_settings: bool = True,
) -> SparkSubmitOperator:
    """A task for jobs/JOB.py. `options` gives its flags' values from the task's context."""

    def arguments(context: Context, jinja_env: object) -> list[str]:
        flags = [
            f"--{name}={value}" for name, value in options(context).items() if value is not None
        ]
        settings = context["params"]["settings"] if with_settings else None
        return flags + [f"--set={setting}" for setting in settings or ()]

    return SparkSubmitOperator(
        task_id=job,
        name=f"spark-bovw-{job}",
        application=f"{site.JOBS}/{job}.py",
        application_args=arguments,
        conn_id=site.CONNECTION,
        # Without its connection, the operator would quietly submit to YARN.
        pre_execute=lambda context: Connection.get(site.CONNECTION),
        retries=retries,
        # spark-submit then waits for the job in cluster mode too. A retry goes on from what the
        # job has kept. Providers that lack this argument pass over a default for it.
        default_args={"durable": False},
        **site.SUBMIT,
    )
