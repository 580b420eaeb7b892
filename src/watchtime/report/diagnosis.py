"""The page that says whether a frozen model is worth correcting."""

from watchtime.analysis.diagnosis import Diagnosis
from watchtime.report import summaries
from watchtime.report.context import Context
from watchtime.report.curves import curve_charts
from watchtime.report.figures import BLUE, GREEN, GREY, INK, ORANGE, RED
from watchtime.report.page import Tone, render_page

_TONES: dict[bool | None, Tone] = {True: "good", False: "plain", None: "warn"}


def render(result: Diagnosis, context: Context) -> str:
    """One self-contained HTML page, finding first."""
    quartiles = result.by_duration
    return render_page(
        "diagnosis.html",
        context,
        result.sentence,
        _TONES[result.worth_correcting],
        headroom=summaries.headroom_table(result.headroom),
        order=summaries.order_table(result.headroom),
        base=summaries.base_table(result),
        overall=curve_charts({"base": result.curves}, [INK]),
        by_duration=len(quartiles) > 1 and curve_charts(quartiles, [BLUE, GREEN, ORANGE, RED, GREY], ", per duration"),
        held_out=curve_charts(result.headroom.curves, [GREY, BLUE], ", held-out rows"),
    )
