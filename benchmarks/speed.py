"""Time each feature beside its peer in one run: python -m benchmarks.speed --shared DIR [PART ...]

Run it on an idle machine. `large` and `scale` take about a quarter of an hour each, and `scale` needs 40 GB of disk.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import kendalltau

import watchtime as wt
from benchmarks import training_speed
from benchmarks.training_speed import seconds
from benchmarks.yardstick_peer import load_yardstick, markdown
from watchtime.datasets.simulation import SPEC, Simulation

WATCHTIME = Path(sys.executable).with_name("watchtime")
SEED = 2027  # no default was chosen on this world
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(*arguments, rounds=1):
    """Run a command, and return its median wall time."""
    return seconds(lambda: subprocess.run(list(map(str, arguments)), capture_output=True, check=True), rounds)


def with_memory(*arguments):
    """Wall time, and peak memory in GB. A child inherits its parent's peak, so a small process stands between."""
    launcher = [sys.executable, "-c", PEAK_OF_CHILD, *map(str, arguments)]
    started = time.perf_counter()
    kilobytes = int(subprocess.run(launcher, capture_output=True, check=True).stdout.split()[-1])
    return time.perf_counter() - started, kilobytes * 1024 / 1e9


def faster(work, ours, peer, theirs, unit="s"):
    return work, f"{ours:,.2f} {unit}", f"{peer}: {theirs:,.2f} {unit}", f"{theirs / ours:.1f}x"


def for_the_stack(logs):
    """The spec's columns, as the yardstick takes them."""
    return logs.select(name for name in SPEC.roles if name != SPEC.request)


def stack(yardstick, fit, test):
    """The stack's time from frames to predictions, its predictions, its final trees, and its features of `test`."""
    kept, train, features = {}, yardstick.lgb.train, yardstick._stack_features
    yardstick.lgb.train = lambda *args, **options: kept.update(trees=train(*args, **options)) or kept["trees"]
    yardstick._stack_features = lambda *args: kept.update(features=features(*args)) or kept["features"]
    started = time.perf_counter()
    predicted = yardstick.lightgbm_stack(for_the_stack(fit), for_the_stack(test), "base", "median")
    elapsed = time.perf_counter() - started
    yardstick.lgb.train, yardstick._stack_features = train, features
    return elapsed, predicted, kept["trees"], kept["features"][0]


def fit_and_predict(options, folder, rows):
    """Fit, predict and one request of 500 candidates, beside the stack's median trees on the same rows."""
    logs = wt.simulate(rows + rows // 20, SEED)
    fit, test = logs[:rows], logs[rows:]
    fit.write_parquet(path := folder / "fit.parquet")
    (folder / "spec.toml").write_text(SPEC.to_toml())
    by_command = command(WATCHTIME, "fit", path, "-c", folder / "spec.toml", "-o", folder / "m", "--target", "median")
    by_python = seconds(lambda: wt.Corrector(SPEC, target="median").fit(path).save(folder / "m"))
    theirs, predicted, trees, features = stack(load_yardstick(options.shared), fit, test)
    model = wt.load(folder / "m")
    ours_mae, their_mae = (wt.metrics.mae(test["watch_time"], p) for p in (model.predict(test)["corrected"], predicted))
    yield faster(f"`fit`, {rows:,} rows, command", by_command, "the stack, in memory", theirs)
    yield faster("the same, Python", by_python, "the same", theirs)
    yield "its MAE on later rows", f"{ours_mae:.3f}", f"the stack's {trees.num_trees()} trees: {their_mae:.3f}", ""

    by_command = command(WATCHTIME, "predict", folder / "m", path, "-o", folder / "scored.parquet")
    by_python = seconds(lambda: model.predict_to(folder / "scored.parquet", path))
    theirs = seconds(lambda: trees.predict(features[:rows]))
    yield faster(f"`predict`, {rows:,} rows, command", by_command, "the trees, on ready-made features", theirs)
    yield faster("the same, Python", by_python, "the same", theirs)

    theirs = 1e3 * seconds(lambda: trees.predict(features[-500:], num_threads=1), rounds=200)
    candidates, feeds = test[-500:], model.graph.feeds(test[-500:])
    in_pandas = candidates.to_pandas()
    for name, work in {
        "ONNX Runtime": lambda: model.graph.session.run(["corrected"], feeds),
        "`predict` on polars": lambda: model.predict(candidates),
        "`predict` on pandas": lambda: model.predict(in_pandas),
    }.items():
        yield faster(f"500 candidates, one thread, {name}", 1e3 * seconds(work, rounds=500), "the trees", theirs, "ms")


def start_up(options, folder):
    logs = wt.simulate(21_000, SEED)
    wt.Corrector(SPEC).fit(logs[:20_000]).save(folder / "m")
    logs[20_000:].write_parquet(folder / "few.parquet")
    peer = command(sys.executable, "-c", "import torch", rounds=5)
    for name, arguments in {
        "`--help`": ["--help"],
        "`predict`, 1,000 rows": ["predict", folder / "m", folder / "few.parquet", "-o", folder / "out.parquet"],
    }.items():
        own = command(WATCHTIME, *arguments, rounds=5)
        yield name, f"{own:.2f} s", f"`import torch`: {peer:.2f} s", f"{own / peer:.2f}x its time"


def xauc(options, folder):
    rng = np.random.default_rng(SEED)
    wt.metrics.xauc([1, 2], [1, 2])
    for rows, rounds in ((10_000, 50), (10_000_000, 3)):
        predicted = rng.lognormal(2.5, 0.8, rows)
        pair = (predicted * rng.lognormal(-0.5, 1.2, rows)).round(3) * (rng.random(rows) > 0.1), predicted
        own, theirs = (1e3 * seconds(lambda f=f, pair=pair: f(*pair), rounds) for f in (wt.metrics.xauc, kendalltau))
        yield faster(f"exact XAUC, {rows:,} rows", own, "`kendalltau`", theirs, "ms")


def warm_start(options, folder):
    logs = wt.simulate(2_400_000, SEED, days=12)
    old, new, test = logs[:2_000_000], logs[2_000_000:2_200_000], logs[2_200_000:]
    earlier, warm, full = (wt.Corrector(SPEC, target="mean") for _ in range(3))
    earlier.fit(old)
    own = seconds(lambda: warm.fit(new, warm_start=earlier))
    theirs = seconds(lambda: full.fit(pl.concat([old, new])))
    yield faster("warm start: one more day on 2,000,000 rows", own, "a full refit", theirs)
    metrics = [model.evaluate(test).evaluation.metrics["corrected"] for model in (warm, full, earlier)]
    for key in ("deviance", "xauc"):
        own, theirs, stale = (f"{each[key]:.4f}" for each in metrics)
        yield f"its {key} on the next day", own, f"a full refit: {theirs}; no refresh: {stale}", ""


def scale(options, folder):
    for rows in options.scale_rows:
        Simulation(rows=rows, seed=SEED).write(folder / "data")
        logs, spec = folder / "data" / "logs", folder / "data" / "spec.toml"
        for name, arguments in {
            "fit": [logs, "-c", spec, "-o", folder / "m"],
            "predict": [folder / "m", logs, "-o", folder / "scored.parquet"],
        }.items():
            elapsed, memory = with_memory(WATCHTIME, name, *arguments)
            yield (
                f"`{name}`, {rows:,} rows",
                f"{elapsed:,.0f} s",
                f"peak {memory:.2f} GB",
                f"{1e6 * elapsed / rows:.1f} µs a row",
            )


PARTS = {
    "training": lambda options, folder: training_speed.against_peers(),
    "heads": lambda options, folder: training_speed.against_vr(),
    "start-up": start_up,
    "xauc": xauc,
    "small": lambda options, folder: fit_and_predict(options, folder, 100_000),
    "warm-start": warm_start,
    "large": lambda options, folder: fit_and_predict(options, folder, 10_000_000),
    "scale": scale,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--shared", type=Path, required=True, help="the folder that holds tools/yardstick.py")
    parser.add_argument("--scale-rows", type=int, nargs="+", default=[10**6, 10**7, 10**8])
    options = parser.parse_args()
    print(markdown(["work", "watchtime", "peer", "ratio"], []))
    for part in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for row in PARTS[part](options, Path(folder)):
                print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
