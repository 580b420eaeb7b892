"""The two views of bias, drawn."""

from collections.abc import Mapping, Sequence

from watchtime.analysis.curves import Curves
from watchtime.report.figures import GREY, Chart, chart

_PREDICTED, _WATCHED = "mean predicted (s)", "mean watched (s)"


def curve_charts(curves: Mapping[str, Curves], colours: Sequence[str], scope: str = "") -> list[Chart]:
    """The chart grouped by prediction and the chart grouped by true watch time, with a line for each name."""
    by_prediction = {name: (both.by_prediction.predicted, both.by_prediction.actual) for name, both in curves.items()}
    by_watch_time = {name: (both.by_watch_time.actual, both.by_watch_time.predicted) for name, both in curves.items()}
    return [
        _against_diagonal(f"Grouped by prediction{scope}", _PREDICTED, _WATCHED, by_prediction, colours),
        _against_diagonal(f"Grouped by true watch time{scope}", _WATCHED, _PREDICTED, by_watch_time, colours),
    ]


def _against_diagonal(
    title: str, x_label: str, y_label: str, lines: Mapping[str, tuple[list[float], list[float]]], colours: Sequence[str]
) -> Chart:
    with chart(title, x_label, y_label) as drawn:
        axes = drawn.axes
        for (name, (x, y)), colour in zip(lines.items(), colours, strict=False):
            axes.plot(x, y, marker="o", color=colour, label=name, clip_on=False)
        right, top = (max(max(line[side]) for line in lines.values()) for side in (0, 1))
        bottom = min(0, *(min(values) for line in lines.values() for values in line))
        axes.set(xlim=(bottom, 1.04 * right if right > 0 else 1), ylim=(bottom, 1.3 * top if top > 0 else 1))
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.9, linestyle="--", label="equal", zorder=1)
        axes.legend(ncols=3, columnspacing=1.2, handlelength=1.6, frameon=True, edgecolor="none", borderaxespad=0.1)
    return drawn
