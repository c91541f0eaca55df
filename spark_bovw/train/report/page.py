"""The report: one HTML file with no script and nothing to fetch, whose size is bounded."""

from collections.abc import Sequence
from functools import partial

from spark_bovw.report import render
from spark_bovw.report.steps import Step, command
from spark_bovw.storage.location import Location
from spark_bovw.train.assessment import Assessment
from spark_bovw.train.assessments import assessment_of
from spark_bovw.train.metrics import Metrics
from spark_bovw.train.models import load_model
from spark_bovw.train.report.mistakes import worst_mistakes
from spark_bovw.train.report.pictures import ImageFiles, inventory_entries
from spark_bovw.train.report.sections import ReportPage, RunSections, run_sections
from spark_bovw.train.runs import MODEL, REPORT, TEST_PREDICTIONS, FinishedRun


def write_report(run: FinishedRun) -> None:
    predictor = load_model(run.out / MODEL)
    assessment = assessment_of(predictor)
    write_page(
        run.out,
        assessment,
        run.metrics,
        ImageFiles(run.images, run.base, run.settings, partial(inventory_entries, run)),
        run=run_sections(run, predictor.codebooks),
        steps=_next_steps(run, assessment),
    )


def write_page(
    out: Location,
    assessment: Assessment,
    metrics: Metrics,
    files: ImageFiles,
    *,
    run: RunSections | None = None,
    steps: Sequence[Step] = (),
) -> None:
    """Write the report into a folder that has the test predictions."""
    predictions = out / TEST_PREDICTIONS
    mistakes = []
    if metrics.figures.n_test:
        mistakes = worst_mistakes(predictions, assessment.mistake_kinds())
    wrong_ids = [each.image_id for each in mistakes]
    page = ReportPage(
        source=files.source,
        metrics=metrics,
        charts=assessment.charts(metrics, predictions),
        mistakes=mistakes,
        pictures=files.drawn(wrong_ids, assessment.illustrator(files.settings)),
        run=run,
        steps=steps,
    )
    html = render(assessment.template, **vars(page), figures=metrics.figures, weakest=page.weakest)
    (out / REPORT).write(html)


def _next_steps(run: FinishedRun, assessment: Assessment) -> list[Step]:
    steps = []
    if not run.metrics.figures.n_test:
        measure = command("evaluate", model=run.out, images="LABELLED_SAMPLE")
        steps.append(Step("Measure its accuracy on labelled images that it has not seen.", measure))
    if run.metrics.unlabelled and assessment.learns_from_review:
        more = command("review", index=run.out, model=run.out, out="next.html")
        steps.append(Step("Label the images that would teach it most.", more))
    label = command("predict", model=run.out, images="NEW_IMAGES", out="scored")
    return [*steps, Step("Label other images with it.", label)]
