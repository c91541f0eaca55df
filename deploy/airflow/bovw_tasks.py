"""What the DAGs are made of. Airflow never imports the product; it only runs spark-submit."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import Any

import bovw_site as site
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Connection, Context, Param

try:
    from airflow.sdk.log import mask_secret
except ImportError:  # Airflow 3.0 has it here.
    from airflow.sdk.execution_time.secrets_masker import mask_secret

_SECRET_NAME = re.compile(r"(?i)secret|password|token|(access|account|storage)[._]?key")
_SECRET_IN_URI = re.compile(
    r"(?i)://[^/:@\s]*:([^@\s]+)@|[?&][\w-]*(?:sig|signature|secret|token|key)=([^&\s'\"]+)"
)
_QUERY_OF_URL = re.compile(r"(?i)https?://[^?\s]*(\?[^\s'\"]+)")  # A token may have any name.


class DiscreetSubmitOperator(SparkSubmitOperator):  # type: ignore[misc]
    """Airflow's own logs the whole command, and hides only what is named secret or password.

    Airflow's masking of secrets covers the task's page, but not the log of `airflow dags test`.
    """

    def _get_hook(self) -> Any:
        hook = super()._get_hook()
        masked = hook._mask_cmd
        secrets = [*_secrets({**site.SUBMIT, "arguments": self.application_args})]
        pattern = "|".join(map(re.escape, sorted(filter(None, secrets), key=len, reverse=True)))
        if pattern:
            hook._mask_cmd = lambda command: re.sub(pattern, "***", masked(command))
        return hook


def settings_param(*defaults: str) -> Param:
    return Param(list(defaults), type=["array", "null"], description="KEY=VALUE, as for --set")


def only_param() -> Param:
    return Param(None, type=["array", "string", "null"], description="Folders, as for --only")


def parts_to_list(context: Context) -> str | list[str] | None:
    """Those that the run was given; or for a scheduled one, the latest daily folders.

    They start a week before the last success, for files that came late and for quiet days.
    """
    given, run, last = (
        context["params"]["only"],
        context["dag_run"],
        context["prev_start_date_success"],
    )
    if given or not (site.DAILY_FOLDER and run.run_type == "scheduled" and last):
        return given or None
    first, today = last.date() - timedelta(7), run.run_after.date()
    days = (first + timedelta(number) for number in range((today - first).days + 1))
    return sorted({day.strftime(site.DAILY_FOLDER) for day in days})


def submit(
    job: str,
    options: Callable[[Context], dict[str, object]],
    *,
    retries: int = 2,
    with_settings: bool = True,
) -> SparkSubmitOperator:
    """A task for jobs/JOB.py. `options` gives its flags' values from the task's context."""

    def arguments(context: Context, jinja_env: object) -> list[str]:
        values = {k: v if isinstance(v, list) else [v] for k, v in options(context).items()}
        flags = [f"--{k}={v}" for k, some in values.items() for v in some if v is not None]
        settings = context["params"]["settings"] if with_settings else None
        words = flags + [f"--set={setting}" for setting in settings or ()]
        for secret in _secrets({**site.SUBMIT, "arguments": words}):
            mask_secret(secret)
        return words

    return DiscreetSubmitOperator(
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


def _secrets(values: Mapping[str, object]) -> Iterator[str]:
    """The values that have a credential's name, and the credentials in any URI."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif _SECRET_NAME.search(name):
            yield str(value)
        else:
            yield from map("".join, _SECRET_IN_URI.findall(str(value)))
            yield from _QUERY_OF_URL.findall(str(value))
