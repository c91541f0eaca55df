"""Label what is new in an archive, with the published model. A drift alarm fails the task."""

import bovw_site as site
from airflow.sdk import DAG, Context, Param
from bovw_tasks import only_param, parts_to_list, settings_param, submit


def options(context: Context) -> dict[str, object]:
    places = {name: context["params"][name] for name in ("model", "images", "out")}
    return places | {"only": parts_to_list(context)}


with DAG(
    "bovw_scoring",
    doc_md=__doc__,
    schedule=site.SCORING_SCHEDULE,
    catchup=False,
    max_active_runs=1,
    params={
        "model": Param(site.PUBLISHED, type="string"),
        "images": Param(site.NEW_IMAGES, type="string"),
        "only": only_param(),
        "out": Param(site.PREDICTIONS, type="string"),
        # Without the first, a newly published model would label the whole archive again.
        "settings": settings_param("predict.keep_earlier=true", "predict.fail_on_drift=true"),
    },
) as dag:
    submit("predict", options)
