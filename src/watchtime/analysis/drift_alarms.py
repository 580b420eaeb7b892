"""Failed checks in words: what happened, and what to do about it."""

import math
from collections.abc import Iterator, Sequence

from watchtime.analysis.drift import Check, Day
from watchtime.analysis.results import Result

_SWITCH_OFF = "Set the strength to 0, and fit again on the new base's logs."
_LOG_THE_BASE = "Log the base's own score, and never correct or fit on a corrected one."


class Alarm(Result):
    """One kind of failure, on all the days that showed it. The message gives the figures of the last."""

    check: str
    column: str | None
    days: list[str]
    message: str


def raise_alarms(days: Sequence[Day]) -> list[Alarm]:
    """The days' alarms, the base's first."""
    found: dict[tuple[str, str | None], Alarm] = {}
    failures = [(day, check, None, text) for day in days for check, text in _of_base(day)]
    others = [(day, *failure) for day in days for failure in _of_the_rest(day)]
    for day, check, column, message in [*failures, *others]:
        earlier = found[check, column].days if (check, column) in found else []
        found[check, column] = Alarm(check=check, column=column, days=[*earlier, day.day], message=message)
    return list(found.values())


def _of_base(day: Day) -> Iterator[tuple[str, str]]:
    """The one likeliest reading of the three statistics."""
    failed = {name: check.value for name, check in day.scores.items() if check.fails}
    if not failed:
        return
    level, limit = day.scores["level"].value, day.scores["level"].high or 0.0
    moved = f"like for like, its scores are {abs(math.expm1(level)):.1%} {'higher' if level > 0 else 'lower'}"
    corrected = day.corrected_level or 0.0
    as_corrected = abs(level - corrected) <= limit / 2 + abs(corrected) / 4
    if "imprint" in failed and as_corrected:
        yield (
            "already corrected",
            "The logged base looks already corrected, or retrained to that effect: its scores have moved as the "
            f"corrector would move them. {_LOG_THE_BASE} If it was retrained, set the strength to 0 and fit again.",
        )
    elif failed.keys() - {"level"}:
        scatter = f"{day.scores['scatter'].value:+.0%}"
        yield (
            "retrained",
            f"The base looks retrained: {moved}, and their scatter around its old pattern has changed by {scatter}. "
            + _SWITCH_OFF,
        )
    else:
        # A correction that is nearly one factor leaves no imprint but that factor.
        twice = as_corrected and "imprint" not in day.scores
        doubt = f" That is the corrector's own factor, so it may be already corrected. {_LOG_THE_BASE}" if twice else ""
        yield "rescaled", f"The base looks rescaled: {moved} than at fitting. {_SWITCH_OFF}{doubt}"


def _of_the_rest(day: Day) -> Iterator[tuple[str, str | None, str]]:
    pipeline = "Check what fills that column; if the change is real, fit again."
    shares: list[tuple[str, str | None, Check | None, str, str]] = [
        ("unchanged", None, day.unchanged, "have a missing, zero or negative prediction", "Check the base's logging."),
        ("clipped", None, day.clipped, "meet the clip", "Check the base and the features, and fit again."),
    ]
    for name, unseen in day.unseen.items():
        remedy = "Refresh the model, or check that the column still holds the same ids."
        shares.append(("unseen", name, unseen, f"have a value of {name!r} that the model never saw", remedy))
    for name, feature in day.features.items():
        shares += [
            ("missing", name, feature.missing, f"lack {name!r}", pipeline),
            ("out of range", name, feature.out_of_range, f"have {name!r} outside its old range", pipeline),
        ]
        if not any(check and check.fails for check in (feature.missing, feature.out_of_range, day.unseen.get(name))):
            shares.append(("drift", name, feature.drift, f"have moved to other values of {name!r}", pipeline))
    for kind, column, check, what, remedy in shares:
        if check and check.fails:
            yield kind, column, f"{check.value:.0%} of rows {what}, against {check.usual:.0%} at fitting. {remedy}"

    if (accuracy := day.accuracy) and accuracy.lost:
        yield "loss", None, f"The model does harm: {accuracy.gain.phrase()}. Roll it back or switch it off, and refit."
    if accuracy and (total := accuracy.total_ratio) and total.fails:
        figures = f"{total.value:.0%} of the watched time, against {total.usual:.0%} at fitting"
        yield "total", None, f"The model predicts {figures}. Check the labels' unit and logging, and fit again."
