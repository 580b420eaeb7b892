"""The one sentence that says whether to ship."""

import math
from typing import Literal

from watchtime.analysis.measures import MEASURES, Change, MeasureName, constant_share, share_in_words
from watchtime.analysis.panel import Changes, order_change, within_groups
from watchtime.analysis.results import Number, Result

JudgedBy = Literal["deviance", "mae", "order"]
Decision = Literal["ship", "retune first", "do not ship"]


class Verdict(Result):
    """The decision and its reasons. A trained head replaces nothing, so it gets a sentence and no decision."""

    decision: Decision | None
    sentence: str
    metric: MeasureName
    constant_share: Number = None  # of a significant gain, what the best constant gets too
    total_shift: Number = None  # -0.3: the predicted total falls by 30%


def decide(
    changed: Changes, by_constant: Changes, judged_by: JudgedBy, *, against: str, total_shift: float, max_shift: float
) -> Verdict:
    """Judge a model by its changes, and the best constant's, from the prediction that it would replace."""
    judged = _judged(changed, judged_by)
    harmed = [change for change in within_groups(changed) if change.outcome < 0]
    effect = f"against the {against}, {judged.phrase()}"
    shift = "the predicted total " + ("was 0 before" if math.isnan(total_shift) else f"moves by {total_shift:+z.1%}")
    decision: Decision = "do not ship"
    if judged.low is None:
        effect = f"there are too few rows, or too few users, to judge {MEASURES[judged.metric].label}"
    elif judged.outcome <= 0:
        effect += ", a significant loss" if judged.outcome else ", which is no significant gain"
    elif harmed:
        effect += f", but order gets worse, as {harmed[0].phrase()}"
    elif abs(total_shift) <= max_shift:
        decision = "ship"
    else:
        decision = "retune first"
        shift += f", past the {max_shift * 100:g}% allowed, which re-weights any ranking formula that uses it"

    constant = by_constant[judged.metric]
    if (share := constant_share(judged, constant)) is not None:
        control = f"the best constant gets {share_in_words(share)} of the gain"
    else:
        control = f"the best constant changes it by {constant.amount()}"
    clauses = [effect, f"and {shift}"] if judged.low is None else [effect, control, f"and {shift}"]
    return Verdict(
        decision=decision,
        sentence=f"{decision.capitalize()}: {'; '.join(clauses)}.",
        metric=judged.metric,
        constant_share=share,
        total_shift=total_shift,
    )


def compare_with_constant(changed: Changes, judged_by: JudgedBy, constant: float) -> Verdict:
    """Describe a trained head by its changes from the best constant prediction."""
    judged, total = _judged(changed, judged_by), changed["total_ratio"].after
    reference = f"the best constant ({constant:.4g} s)"
    if judged.low is None:
        sentence = f"There are too few rows, or too few users, to compare the model with {reference}"
    else:
        standing = {1: "beats", 0: "is not significantly better than", -1: "is worse than"}[judged.outcome]
        sentence = f"The model {standing} {reference}: {judged.phrase()}"
    if total is not None:
        sentence += f"; it predicts {total:.0%} of the watched time"
    return Verdict(decision=None, sentence=f"{sentence}.", metric=judged.metric)


def _judged(changed: Changes, judged_by: JudgedBy) -> Change:
    return order_change(changed) if judged_by == "order" else changed[judged_by]
