"""A fitted watch-time model: it predicts, is judged and is saved, all through its ONNX graph."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from watchtime.errors import InputError
from watchtime.logs.source import Logs
from watchtime.logs.spec import Spec
from watchtime.scoring.folder import GRAPH, REPORT, ModelFolder
from watchtime.scoring.graph import Graph
from watchtime.scoring.manifest import Manifest
from watchtime.scoring.scorer import Request, Scorer, Tally
from watchtime.scoring.tables import add_scores, write_scores

if TYPE_CHECKING:
    from watchtime.estimators.review import Review


class Model:
    """A corrector or a trained head. `watchtime.load` returns one, and an estimator becomes one when it is fitted."""

    def __init__(self, folder: ModelFolder | None) -> None:
        if folder and folder.manifest.kind == "retrieval":
            raise InputError("This is a retrieval model. Use `watchtime retrieval score` or `evaluate` on it.")
        self._folder = folder

    @property
    def folder(self) -> ModelFolder:
        """The manifest and the files that `save` writes."""
        if self._folder is None:
            raise InputError(f"This {type(self).__name__} is not fitted yet. Call fit(logs) first.")
        return self._folder

    @property
    def manifest(self) -> Manifest:
        """The spec, the settings, the data window and the figures from fitting."""
        return self.folder.manifest

    @cached_property
    def spec(self) -> Spec:
        """The roles of the model's columns."""
        return Spec(**self.manifest.spec)

    @cached_property
    def graph(self) -> Graph:
        """The ONNX Runtime session that does all scoring."""
        return Graph(self.folder.files[GRAPH], self.manifest.inputs)

    @property
    def review(self) -> "Review":
        """The verdict and figures from fitting, on the newest rows, which chose nothing."""
        from watchtime.estimators.review import review_of_fit

        return review_of_fit(self.manifest)

    def predict(
        self,
        logs: Logs,
        *,
        strength: float = 1.0,
        quantiles: Sequence[float] = (),
        exceeds: Sequence[float] = (),
        finish: bool = False,
        internals: bool = False,
    ) -> Any:
        """Every row of `logs`, in order, with new columns, as the kind of table that was given. Paths give polars.

        A corrector adds `corrected` and `multiplier`; a trained head adds `predicted`.

        Args:
            strength: From 0 to 1: the output is base x multiplier ** strength, so 0 is exactly the base.
            quantiles: Levels, each adding a column such as `quantile_0.9`.
            exceeds: Seconds, each adding the chance of a longer watch, such as `p_over_30s`.
            finish: Add `p_finish`, the chance of watching to the end.
            internals: Add a trained head's hidden layer and logits, for a corrector to take.
        """
        scorer = Scorer(self.graph, self.spec, Request(strength, quantiles, exceeds, finish, internals))
        scored = add_scores(logs, self._input_names, scorer)
        scorer.warn()
        return scored

    def predict_to(self, path: str | Path, logs: Logs, **request: Any) -> Tally:
        """Stream what `predict(logs, **request)` would return to a Parquet or CSV file, and count what happened."""
        scorer = Scorer(self.graph, self.spec, Request(**request))
        write_scores(logs, self._input_names, scorer, Path(path).expanduser())
        scorer.warn()
        return scorer.tally

    def evaluate(self, logs: Logs, *, against: "Model | None" = None, max_shift: float | None = None) -> "Review":
        """Judge the model on labelled logs beside the base, the best constant and any model it would replace."""
        from watchtime.estimators.judging import evaluate_on

        return evaluate_on(self, logs, against, max_shift)

    def save(self, path: str | Path) -> None:
        """Write the model's folder, whole or not at all. It replaces an earlier model, and nothing else."""
        if REPORT not in self.folder.files:
            self._folder = ModelFolder(self.manifest, {**self.folder.files, REPORT: self.review.html().encode()})
        self.folder.write(path)

    def __repr__(self) -> str:
        if self._folder is None:
            return f"<{type(self).__name__}, not fitted>"
        manifest = self.manifest
        return f"<{manifest.kind} {manifest.method!r}, estimating {manifest.estimates}, from {manifest.window}>"

    @property
    def _input_names(self) -> list[str]:
        return [column.name for column in self.manifest.inputs]
