"""Describe what is new in an archive each night, and then group its duplicates."""

import bovw_site as site
from airflow.sdk import DAG, Context, Param
from bovw_tasks import only_param, parts_to_list, settings_param, submit


def index_options(context: Context) -> dict[str, object]:
    params = context["params"]
    places = {"images": params["images"], "only": parts_to_list(context), "out": params["index"]}
    return places | {"config": params["config"]}


def duplicates_options(context: Context) -> dict[str, object]:
    params = context["params"]
    return {"index": params["index"], "out": params["duplicates"], "against": params["against"]}


with DAG(
    "bovw_indexing",
    doc_md=__doc__,
    schedule=site.INDEXING_SCHEDULE,
    catchup=False,
    max_active_runs=1,
    params={
        "images": Param(site.NEW_IMAGES, type="string"),
        "only": only_param(),
        "index": Param(site.INDEX, type="string"),
        "config": Param(None, type=["string", "null"], description="Unset: the index's own"),
        "settings": settings_param(),
        "duplicates": Param(site.DUPLICATES, type="string"),
        "against": Param(None, type=["string", "null"], description="Seek originals in this index"),
    },
) as dag:
    submit("index", index_options) >> submit("duplicates", duplicates_options, with_settings=False)
