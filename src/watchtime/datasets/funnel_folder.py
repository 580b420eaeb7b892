"""The folder that a funnel's logs are written to: one file for each stage, and their spec."""

from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

from watchtime.atomic import check_folder_target, new_folder
from watchtime.retrieval.spec import RetrievalSpec
from watchtime.retrieval.stages import STAGES

_MARKER = ".watchtime-funnel"


def write_funnel(folder: Path, spec: RetrievalSpec, make: Callable[[], Mapping[str, pl.DataFrame]]) -> None:
    """Write the tables that `make` returns, which is called only once `folder` is known to be ours to replace."""
    check_folder_target(folder, ["spec.toml", *(f"{name}.parquet" for name in (*STAGES, "test"))], _MARKER)
    with new_folder(folder) as draft:
        for name, table in make().items():
            table.write_parquet(draft / f"{name}.parquet")
        (draft / "spec.toml").write_text(spec.to_toml(), encoding="utf-8")
        (draft / _MARKER).touch()
