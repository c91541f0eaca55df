"""check: whether each worker has what the driver has, and can reach the data."""

import uuid
from functools import partial

from spark_bovw.engine import probe
from spark_bovw.engine.base import Engine
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location

Findings = dict[str, probe.Report]  # by process, the driver first

_MAY_DIFFER = ("where", "vector instructions")


def survey(engine: Engine, images: Location | None, out: Location | None) -> Findings:
    image = _some_file(images) if images else None
    marker = out / f".check-{uuid.uuid4().hex}" / "driver" if out else None
    task = partial(probe.probe, vars(image) if image else None, vars(marker) if marker else None)
    try:
        if marker:
            marker.write(b"")
        findings = {"driver": task(-1)}
        for report in engine.run(partial(engine.survey, task), None):
            findings[report["where"]] = report
    finally:
        if marker:
            marker.parent.delete()
    return findings


def mismatches(findings: Findings) -> list[str]:
    driver = findings["driver"]
    problems = []
    for where, found in findings.items():
        for item, value in found.items():
            if value.startswith("failed") and (item not in probe.PACKAGES or value != driver[item]):
                problems.append(f"{where}: {item} {value}")
            elif item not in _MAY_DIFFER and _differ(item, value, driver[item]):
                problems.append(f"{where}: {item} is {value}, but the driver's is {driver[item]}")
    return problems


def _differ(item: str, first: str, second: str) -> bool:
    if item == "python":  # Only its minor version must be the same.
        return first.rpartition(".")[0] != second.rpartition(".")[0]
    return first != second


def _some_file(images: Location) -> Location:
    """The first file that can be found, without listing the whole archive."""
    found = images.stat()
    if found and not found.is_folder:
        return images
    folders = [images]
    while folders:
        folder = folders.pop()
        for child in folder.children():
            if child.is_folder:
                folders.append(folder / child.name)
            elif child.size:
                return folder / child.name
    raise InputError(f"{images} holds no files" if found else f"{images} does not exist")
