import numpy as np
import pytest

import watchtime as wt
from watchtime.datasets.funnel import Funnel


@pytest.fixture(scope="session")
def small():
    """A funnel with features, just large enough to learn something from."""
    return Funnel(users=60, items=80, requests=200, candidates=2500, uniform=600, click_rate=0.15, factors=2)


@pytest.fixture(scope="session")
def folder(small, tmp_path_factory):
    small.write(path := tmp_path_factory.mktemp("funnel") / "data")
    return path


@pytest.fixture(scope="session")
def retriever(small):
    logs = small.logs
    return wt.Retriever(small.spec, epochs=6).fit(logs["exposed"], logs["candidates"], uniform=logs["uniform"])


@pytest.fixture(scope="session")
def saved(retriever, tmp_path_factory):
    retriever.save(path := tmp_path_factory.mktemp("retrieval") / "model")
    return path


@pytest.fixture(scope="session")
def share():
    """The true click rate of each user's top 20, as a share of the best possible."""

    def measure(funnel, model):
        users, items = np.arange(funnel.users), np.arange(funnel.items)
        user_vectors = model.vectors("user", funnel.pairs(users, 0 * users))
        return funnel.share_of_best(user_vectors @ model.vectors("item", funnel.pairs(0 * items, items)).T)

    return measure
