"""`watchtime ab`: read an A/B test from its logs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from watchtime.errors import InputError

if TYPE_CHECKING:
    from watchtime.logs.spec import Spec


def ab(
    logs: Annotated[list[str], typer.Argument(help="The experiment's impressions: files, globs or folders.")],
    arm: Annotated[str, typer.Option(metavar="COL", help="The column that names each row's arm.")],
    user: Annotated[str | None, typer.Option(metavar="COL", help="The id by which arms were assigned.")] = None,
    watch_time: Annotated[str | None, typer.Option(metavar="COL", help="In seconds, unless the spec says.")] = None,
    duration: Annotated[str | None, typer.Option(metavar="COL", help="Adds the completion rate.")] = None,
    time: Annotated[str | None, typer.Option(metavar="COL", help="To check that --pre comes first.")] = None,
    config: Annotated[Path | None, typer.Option("--config", "-c", help="A spec, for these columns and units.")] = None,
    control: Annotated[str | None, typer.Option(metavar="ARM", help="Needed unless its name says so.")] = None,
    ratio: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Adds this column's mean per impression. Repeatable.")
    ] = None,
    pre: Annotated[
        list[str] | None, typer.Option(metavar="LOGS", help="Logs from before the experiment, for CUPED. Repeatable.")
    ] = None,
    expected_share: Annotated[
        list[str] | None, typer.Option(metavar="ARM=SHARE", help="The planned split, once per arm. Default: equal.")
    ] = None,
    aa: Annotated[bool, typer.Option("--aa", help="The arms are alike: exit 3 if time spent differs.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write an HTML report.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Read an A/B test: the lift in time spent per user, and in rates.

    Exits 3 if the experiment cannot be trusted, as on a sample-ratio mismatch.
    """
    from watchtime.atomic import check_file_target, new_file
    from watchtime.experiments.ab import ab_test
    from watchtime.logs.source import Source
    from watchtime.progress import logger
    from watchtime.report.ab import ab_text, render

    spec = _spec(config, user=user, watch_time=watch_time, duration=duration, time=time)
    shares = dict(map(_share, expected_share or ()))
    during, before = Source.open(logs), Source.open(pre) if pre else None
    if output:
        check_file_target(output, [*during.paths, *(before.paths if before else ()), *([config] if config else ())])
    result = ab_test(
        during, spec, arm=arm, control=control, ratios=ratio or (), pre=before, expected_shares=shares, aa=aa
    )
    if output:
        with new_file(output) as draft:
            draft.write_text(render(result), encoding="utf-8")
        logger.info("Wrote %s", output)
    print(result.model_dump_json(indent=2) if as_json else ab_text(result))
    if not result.passed:
        if as_json:
            logger.warning("\n".join(result.alarms))
        raise typer.Exit(3)


def _spec(config: Path | None, **given: str | None) -> "Spec":
    """The options' columns, and for the rest the spec's."""
    from watchtime.logs.spec import Spec

    saved = Spec.from_toml(config).model_dump(include={*given, "weight", "units"}) if config else {}
    columns = saved | {role: name for role, name in given.items() if name}
    if "watch_time" not in columns:
        raise InputError("Name the watch time's column with --watch-time, or give a spec with -c.")
    return Spec(**columns)


def _share(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    try:
        if name:
            return name, float(share)
    except ValueError:
        pass
    raise InputError(f"--expected-share {text!r} is not an arm and a number. Write it like control=0.9, once per arm.")
