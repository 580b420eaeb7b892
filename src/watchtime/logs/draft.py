"""Guessing a spec from the names and contents of a log's columns."""

import re
from collections import defaultdict

import polars as pl
import tomli_w

from watchtime.errors import InputError
from watchtime.logs.cells import CellError, to_lists, to_numbers
from watchtime.logs.source import Source

_MANY_VALUES, _FEW_INTEGERS = 1_000, 100

# Tried in order; within a role, the first column that matches is taken.
_SINGLE_ROLES = {
    "prediction": r"pred|^base|score|estimate|预测|预估",
    "watch_time": r"^(watch|play|view|dwell)(ed|ing)?_?(time|duration|ms|millis|sec|s$|min)"
    r"|^(play|watch|y|label)$|观看时长|播放时长",
    "duration": r"duration|^(video_?|item_?)?length|videoplayseconds|视频时长",
    "time": r"^(event_?|log_?|request_?)?(time|timestamp|ts|datetime)(_?(ms|s|us|ns|utc))?$|_at$|^(dt|date|day)_?$",
    "user": r"^(user|viewer|member|u)_?(id)?$|用户",
    "item": r"^(item|video|photo|feed|content|post|clip)_?(id)?$|视频id",
    "request": r"^(request|req|query|slate)_?id$",
    "weight": r"^(sample_?)?weight$",
}
_NUMERIC_ROLES = ("prediction", "watch_time", "duration", "weight")
_OUTCOME = (
    r"^(is_?|has_?)?(click|like|follow|comment|forward|share|hate|favou?rite|finish|complete|long_?view|skip)(e?d)?$"
)
_AFTERWARDS = r"watch|play_|played|stay|dwell|finish|complet|progress|^true_"
_COMMENTS = {
    "watch_time": "the label: how long the viewer watched",
    "prediction": "the frozen model's logged prediction, to correct",
    "duration": "the video's length",
    "time": "orders the split; without it the split is random",
    "user": "intervals are clustered by user",
    "item": "the video",
    "request": "rows that were ranked together",
    "weight": "a weight of 3 counts a row three times",
    "ids": "further ids with many values",
    "categorical": "single values, or lists such as tags",
    "numeric": "numbers known at serving time",
    "logits": "the base's other heads, known at serving time",
    "vectors": "fixed-length lists, such as the base's hidden layer",
    "outcomes": "known only afterwards: labels for auxiliary heads, never inputs",
}


def draft_spec(source: Source) -> str:
    """The text of a spec, with a comment on each key and a reason for each column that is left out."""
    frame = next((frame for _, frame in source.batches()), None)
    if frame is None:
        raise InputError(f"{source.name} has no rows to draft a spec from. Check the export that made it.")
    columns = {name: _typed(frame[name]) for name in frame.columns}
    single: dict[str, str] = {}
    for role, pattern in _SINGLE_ROLES.items():
        matches = [
            name
            for name, values in columns.items()
            if re.search(pattern, name, re.IGNORECASE)
            and name not in single.values()
            and "logit" not in name.lower()
            and (role not in _NUMERIC_ROLES or values.dtype.is_numeric())
        ]
        if matches:  # of several times, the finest orders the rows best
            single[role] = max(matches, key=lambda name: columns[name].n_unique()) if role == "time" else matches[0]

    several: dict[str, list[str]] = defaultdict(list)
    left_out = []
    for name, values in columns.items():
        if name not in single.values():
            role = _role(name, values)
            several[role].append(name) if role in _COMMENTS else left_out.append(f"#   {name!r}: {role}")

    lines = [
        "# Roles are guessed from names and types. Every input must be known when the video is ranked.",
        "[columns]",
    ]
    for role, comment in _COMMENTS.items():
        value = single.get(role) or several.get(role)
        entry = tomli_w.dumps({role: value}) if value else f"# {role} = " + ('"..."' if role in _SINGLE_ROLES else "[]")
        lines += [f"# {comment}", entry.rstrip()] if "\n" in entry.rstrip() else [f"{entry.rstrip():<36} # {comment}"]
    lines += ["", "# Left out:", *left_out] if left_out else []
    lines += ["", '[units]                              # "s", "ms" or "min"']
    lines += [f'{role} = "{_unit(single[role], columns)}"' for role in _NUMERIC_ROLES[:3] if role in single]
    return "\n".join(lines) + "\n"


def _typed(values: pl.Series) -> pl.Series:
    for convert in (to_numbers, to_lists) if values.dtype == pl.String else ():
        try:
            return convert(values)
        except CellError:
            continue
    return values


def _role(name: str, values: pl.Series) -> str:
    """A role for a further column, or else the reason to leave it out."""

    def named(pattern: str) -> bool:
        return bool(re.search(pattern, name, re.IGNORECASE))

    if isinstance(values.dtype, pl.List | pl.Array):
        return "vectors" if values.dtype.inner.is_float() else "categorical"
    if values.dtype.is_nested() or values.dtype.is_temporal() or named(_SINGLE_ROLES["time"]):
        return "a time or a structure, which is no feature"
    distinct = values.drop_nulls().n_unique()
    whole = not values.dtype.is_float() or (values.drop_nans() % 1 == 0).all()
    if named("logit") and not whole:
        return "logits"
    if named(_OUTCOME) and distinct <= 2:
        return "outcomes"
    if named(_SINGLE_ROLES["prediction"]):
        return "another prediction; correct one at a time"
    if named(_AFTERWARDS):
        return "may be known only after the impression"
    if distinct <= 1:
        return "holds one value"
    if (
        whole
        and distinct == len(values) > _FEW_INTEGERS
        and (named("id$|^$|^column|index") or values.dtype == pl.String)
    ):
        return "differs in every row"
    if named(r"(^|_| )id$|[a-z](?-i:Id|ID)$") or (not values.dtype.is_numeric() and distinct > _MANY_VALUES):
        return "ids"
    return "categorical" if not values.dtype.is_numeric() or (whole and distinct <= _FEW_INTEGERS) else "numeric"


def _unit(name: str, columns: dict[str, pl.Series]) -> str:
    if re.search(r"(_|\b)(ms|millis\w*)\b", name, re.IGNORECASE):
        return "ms"
    if re.search(r"(_|\b)min(s|utes)?\b", name, re.IGNORECASE):
        return "min"
    named_seconds = re.search(r"(_|\b)(s|secs?)\b|seconds", name, re.IGNORECASE)
    values = columns[name].filter(columns[name] > 0).to_frame("value")
    return "ms" if not named_seconds and (values.select(pl.median("value")).item() or 0) > 1_000 else "s"
