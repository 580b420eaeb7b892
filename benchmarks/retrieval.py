"""Every retrieval method, with defaults, on simulated funnels and on Coat.

python -m benchmarks.retrieval [--coat DIR] [--seeds N]
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

import watchtime as wt
from watchtime.datasets import coat
from watchtime.datasets.funnel import Funnel
from watchtime.retrieval.methods import METHODS

RUNS = [(method, method, ["auction"] * (method == "cascade")) for method in METHODS if method != "auto"] + [
    ("auto", "auto", []),
    ("auto --uniform", "auto", ["uniform"]),
]
"""Each row's name, its method, and what it is given beside the exposed rows and the candidates."""


def fitted(spec, logs, seed):
    for name, method, extras in RUNS:
        model = wt.Retriever(spec, method, seed=seed, device="cpu")
        yield name, model.fit(logs["exposed"], logs["candidates"], **{stage: logs[stage] for stage in extras})


def funnel_table(seeds):
    """Each seed draws another world, other logs and another start."""
    results = defaultdict(lambda: defaultdict(list))
    for ranker in ("noisy", "wrong"):
        for seed in range(1, seeds + 1):
            funnel = Funnel(ranker=ranker, seed=seed)
            users, items = np.arange(funnel.users), np.arange(funnel.items)
            for name, model in fitted(funnel.spec, funnel.logs, seed):
                user_vectors = model.vectors("user", funnel.pairs(users, 0 * users))
                scores = user_vectors @ model.vectors("item", funnel.pairs(0 * items, items)).T
                results[name][f"{ranker} ranker"].append(funnel.share_of_best(scores))
    return results


def coat_table(source, seeds):
    """The test rows are the same for every seed, and no method is given any of them."""
    logs, results = coat.coat_logs(source), defaultdict(lambda: defaultdict(list))
    for seed in range(seeds):
        for name, model in fitted(coat.SPEC, logs, seed):
            for metric, measured in model.evaluate(uniform=logs["test"]).result.rankings["uniform"].metrics.items():
                results[name][metric].append(measured.value)
    return results


def show(title, results):
    columns = list(results["auto"])
    print(f"{title}\n\n| method | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name, row in results.items():
        cells = (f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}" for values in row.values())
        print(f"| `{name}` | {' | '.join(cells)} |")
    print(flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--coat", type=Path, metavar="DIR", help="Coat's unpacked files.")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    show("True click rate of each user's top 20, as a share of the best possible", funnel_table(arguments.seeds))
    if arguments.coat:
        show("Coat's uniform test ratings, with k = 5", coat_table(arguments.coat, arguments.seeds))
