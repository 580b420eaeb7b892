"""How commands finish: printing a result, writing its page, and saving a fitted model."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from watchtime.atomic import check_file_target
from watchtime.errors import InputError, TrainingError
from watchtime.progress import logger

if TYPE_CHECKING:
    from watchtime.estimators.estimator import Estimator
    from watchtime.estimators.review import Presentable


def check_report_target(output: Path | None, logs: list[str], *others: Path | None) -> None:
    """Before any work, refuse a report that would overwrite an input, or alter a model that is among `others`."""
    from watchtime.logs.files import find_files

    if output:
        inputs = [file for path in others if path for file in (path, *path.glob("*"))]
        check_file_target(output, [*find_files(logs), *inputs])
        if output.suffix.lower() in (".parquet", ".csv", ".toml"):
            raise InputError(f"The report is a web page, and {output} is named like data. End its name in .html.")


def show(result: "Presentable", output: Path | None, as_json: bool) -> None:
    """Print a result, after writing its page if one is wanted."""
    if output:
        result.save(output)
    print(result.to_json() if as_json else result)
    if output:
        logger.info("Report: %s", output)


def fit_and_save(estimator: "Estimator", logs: list[str], output: Path, old: Path | None, as_json: bool) -> None:
    """Fit with checkpoints beside the output, so that the same command resumes after an interruption."""
    from watchtime.estimators.model import Model
    from watchtime.scoring.folder import REPORT, ModelFolder, check_model_target

    check_model_target(output)
    place = output.resolve()
    checkpoint = place.with_name(f".{place.name}.checkpoint")
    try:
        estimator.fit(logs, warm_start=Model(ModelFolder.read(old)) if old else None, checkpoint=checkpoint)
    except (InputError, TrainingError):  # running it again would only fail again
        _discard(checkpoint)
        raise
    if os.environ.get("RANK", "0") == "0":  # under torchrun, every worker ends with the same model
        estimator.save(output)
        _discard(checkpoint)
        show(estimator.review, None, as_json)
        logger.info("Model: %s\nReport: %s", output, output / REPORT)


def _discard(checkpoint: Path) -> None:
    for path in checkpoint.parent.glob(".*.checkpoint-*"):
        if path.name.startswith(f"{checkpoint.name}-"):
            path.unlink(missing_ok=True)
