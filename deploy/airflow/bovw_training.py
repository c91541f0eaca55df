"""Train a candidate, one task for each stage, and publish it if it passes the gate.

The gate and the publishing are one job, so that a lost exit status cannot let a model through.
"""

import re

import bovw_site as site
from airflow.sdk import DAG, Context, Param, chain
from bovw_tasks import settings_param, submit

STAGES = ("ingest", "extract", "dictionaries", "encode", "kernels", "weights", "train", "evaluate")


def run_folder(context: Context) -> str:
    name = context["params"]["run_name"] or re.sub(r"[^\w.-]", "-", context["run_id"])
    return f"{context['params']['runs']}/{name}"


def stage_options(context: Context) -> dict[str, object]:
    params = context["params"]
    return {"images": params["images"], "out": run_folder(context), "config": params["config"]}


def gate_options(context: Context) -> dict[str, object]:
    params = context["params"]
    gate = {"holdout": params["holdout"], "floor": params["floor"], "max-drop": params["max_drop"]}
    return {
        "model": run_folder(context),
        "to": params["published"],
        "config": params["config"],
    } | gate


with DAG(
    "bovw_training",
    doc_md=__doc__,
    schedule=site.TRAINING_SCHEDULE,
    catchup=False,
    max_active_runs=1,
    params={
        "images": Param(site.TRAINING_IMAGES, type="string"),
        "runs": Param(site.RUNS, type="string"),
        "run_name": Param(None, type=["string", "null"], description="Reuse this run's folder"),
        "config": Param("default", type="string"),
        "settings": settings_param(),
        "holdout": Param(site.HOLDOUT_IMAGES, type="string"),
        "floor": Param(0.7, type="number", minimum=0, maximum=1),
        "max_drop": Param(0.005, type="number", minimum=0, maximum=1),
        "published": Param(site.PUBLISHED, type="string"),
    },
) as dag:
    stages = [submit(stage, stage_options) for stage in STAGES]
    chain(*stages, submit("publish", gate_options, retries=0, with_settings=False))
