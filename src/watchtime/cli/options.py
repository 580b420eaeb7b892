"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from watchtime.errors import InputError

Logs = Annotated[list[str], typer.Argument(metavar="LOGS...", help="Parquet or CSV files, globs or folders.")]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model's folder.")]
SpecPath = Annotated[Path, typer.Option("--config", "-c", metavar="SPEC", help="The spec; `init` drafts one.")]
ModelOutput = Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model's folder, to write.")]
ReportOutput = Annotated[Path | None, typer.Option("--output", "-o", metavar="HTML", help="Write the report here.")]
Json = Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same model.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N. The saved model runs anywhere.")]
WarmStart = Annotated[Path | None, typer.Option(metavar="OLD", help="Go on from this model, with later rows only.")]
Epochs = Annotated[int | None, typer.Option(help="The most passes over the rows. Default: by the size of the logs.")]
BatchSize = Annotated[int | None, typer.Option(help="Default: by the size of the logs.")]
LearningRate = Annotated[float | None, typer.Option(help="Default: by the method.")]
Refit = Annotated[bool, typer.Option(help="Once the model is judged, learn again from all rows.")]
MaxShift = Annotated[
    float | None, typer.Option(help="How far the predicted total may move before a retune is due. Default: 0.25.")
]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


def numbers(option: str, texts: list[str] | str | None) -> list[float]:
    """The numbers of an option that may be repeated, or list several with commas."""
    pieces = ",".join([texts] if isinstance(texts, str) else texts).split(",") if texts else []
    try:
        return [float(piece) for piece in pieces]
    except ValueError:
        raise InputError(f"{option} takes numbers with commas between them, not {','.join(pieces)!r}.") from None
