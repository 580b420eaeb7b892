import numpy as np
import pytest

from watchtime.analysis.scored import ScoredRows


@pytest.fixture(scope="session")
def simulate():
    """Rows whose `predicted` is the true mean, and whose `base` is that mean with noise."""

    def rows(seed=0, size=8000):
        rng = np.random.default_rng(seed)
        user = rng.integers(0, size // 10, size)
        duration = rng.lognormal(3.5, 0.8, size)
        mean = 2 * np.sqrt(duration) * np.exp(rng.normal(0, 0.4, size) + rng.normal(0, 0.3, size)[user])
        base = mean * np.exp(rng.normal(-0.125, 0.5, size))
        return ScoredRows(actual=rng.exponential(mean), predicted=mean, base=base, duration=duration, user=user)

    return rows
