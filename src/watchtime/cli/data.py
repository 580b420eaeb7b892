"""`watchtime data`: write logs and their spec, from the simulator or a public data set."""

from pathlib import Path
from typing import Annotated, Literal

import typer

data = typer.Typer(help="Write simulated or public logs, and their spec.toml.", no_args_is_help=True)

Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]


@data.command()
def simulate(
    output: Output,
    rows: Annotated[int, typer.Option(help="How many impressions.")] = 200_000,
    seed: Annotated[int, typer.Option(help="Fixes the users, the videos and every draw.")] = 0,
    days: Annotated[int, typer.Option(help="How many days the rows span.")] = 14,
    first_day: Annotated[int, typer.Option(help="Draw later days from the same world.")] = 0,
    users: Annotated[int | None, typer.Option(help="Users on day 0. Grows with --rows unless given.")] = None,
    items: Annotated[int | None, typer.Option(help="Videos on day 0. Grows with --rows unless given.")] = None,
    base: Annotated[Literal["biased", "true"], typer.Option(help="A flawed model, or the true mean.")] = "biased",
    drift: Annotated[float, typer.Option(help="How far tastes move over time; 0 for not at all.")] = 1.0,
) -> None:
    """Simulate logs with a known truth, of any size."""
    from watchtime.datasets.simulation import Simulation

    Simulation(
        rows=rows, seed=seed, days=days, users=users, items=items, base=base, drift=drift, first_day=first_day
    ).write(output)
    print(f"Wrote {rows:,} simulated rows to {output / 'logs'}, and their spec to {output / 'spec.toml'}.")
