"""How often `ab` is wrong, on simulated experiments with a known lift: python -m benchmarks.ab"""

import argparse

import numpy as np
import polars as pl

from watchtime.datasets.simulation import DAY_MS, START_MS, simulate
from watchtime.experiments.ab import ab_test
from watchtime.logs.spec import Spec

SPEC = Spec(watch_time="watch_time", user="user_id", duration="duration")
SCENARIOS = {
    "A/A, 50/50": (0.0, {"control": 0.5, "new": 0.5}),
    "A/A, 95/5": (0.0, {"control": 0.95, "new": 0.05}),
    "A/A, four arms": (0.0, {"control": 0.25, "new": 0.25, "newer": 0.25, "newest": 0.25}),
    "+5% planted, 50/50": (0.05, {"control": 0.5, "new": 0.5}),
}


def two_weeks(rows, seed):
    """A week to serve as the pre-period, and the week after it."""
    logs = simulate(rows, seed, days=14).select("time_ms", *SPEC.roles)
    first_week = pl.col("time_ms") < START_MS + 7 * DAY_MS
    return logs.filter(first_week), logs.filter(~first_week)


def experiment(logs, lift, shares, rng):
    """Assign users at random, and lengthen every treated play by `lift`."""
    arms = rng.choice(len(shares), logs["user_id"].max() + 1, p=list(shares.values()))[logs["user_id"]]
    return logs.with_columns(
        arm=pl.Series(list(shares)).gather(arms), watch_time=logs["watch_time"] * (1 + lift * (arms > 0))
    )


def outcomes(result, lift):
    """For one test, with and without CUPED. With several treatments, a miss by any of them counts."""
    spent = result.comparisons[: len(result.arms) - 1]
    completion = [each for each in result.comparisons if each.metric == "completion rate"]
    for name, field in (("no", "without_cuped"), ("yes", "lift")):
        lifts = [getattr(each, field) for each in spent]
        yield {
            "CUPED": name,
            "lift": lifts[0].relative.value,
            "band": lifts[0].band,
            "covered": all(each.relative.low <= lift <= each.relative.high for each in lifts),
            "rejected": any(each.direction for each in lifts),
            "completion": any(getattr(each, field).direction for each in completion),
            "mismatch": not result.passed,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=20)
    parser.add_argument("--tests", type=int, default=50, help="random assignments in each world")
    parser.add_argument("--rows", type=int, default=200_000, help="in both weeks together")
    options = parser.parse_args()
    found, users = [], []
    for seed in range(options.worlds):
        pre, logs = two_weeks(options.rows, seed)
        rng = np.random.default_rng(seed)
        users.append(logs["user_id"].n_unique())
        for scenario, (lift, shares) in SCENARIOS.items():
            for _ in range(options.tests):
                assigned = experiment(logs, lift, shares, rng)
                result = ab_test(assigned, SPEC, arm="arm", pre=pre, expected_shares=shares).result
                found += [{"scenario": scenario} | outcome for outcome in outcomes(result, lift)]
    print(f"{options.worlds * options.tests:,} tests a row, of {np.mean(users):,.0f} users on average.\n")
    print(
        "| experiment | CUPED | mean lift | A/A band | interval covers the truth | time spent outside the band "
        "| completion rate outside the band | sample-ratio alarms |"
    )
    print("|---" * 8 + "|")
    for row in pl.DataFrame(found).group_by("scenario", "CUPED", maintain_order=True).mean().iter_rows(named=True):
        rates = " | ".join(f"{row[name]:.1%}" for name in ("covered", "rejected", "completion", "mismatch"))
        print(f"| {row['scenario']} | {row['CUPED']} | {row['lift']:+.2%} | ±{row['band']:.1%} | {rates} |")


if __name__ == "__main__":
    main()
