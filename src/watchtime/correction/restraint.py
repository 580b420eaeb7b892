"""Do no harm: how much of a correction the tuning rows support."""

from collections.abc import Callable

import numpy as np

from watchtime.features.inputs import Batch
from watchtime.metrics import Metric, difference

_SHARES = (0.25, 0.5, 0.75, 1.0)
_FEWEST_ROWS, _FEWEST_USERS = 30, 100
_STANDARD_ERRORS_IN_AN_INTERVAL = 2 * 1.96


def supported_share(predict: Callable[[float], np.ndarray], tune: Batch, metric: Metric) -> float:
    """The share of a correction to apply, from 0 to 1. `predict(share)` gives the tuning rows' predictions under it.

    The best share is discounted as a James-Stein estimate is: by nothing when its gain is many standard errors,
    and wholly when the gain is within one.
    """
    if len(tune["seconds"]) < _FEWEST_ROWS:
        return 0.0
    actual, weight, none = tune["seconds"].numpy(), tune["weight"].numpy(), predict(0.0)
    # A handful of users cannot show how users differ, but they are then the very users that will be served.
    users = tune["user"].numpy() if "user" in tune and len(tune["user"].unique()) >= _FEWEST_USERS else None
    sign = 1 if metric == "xauc" else -1
    changes = {share: difference(metric, actual, predict(share), none, weight, users=users) for share in _SHARES}
    share, change = max(changes.items(), key=lambda pair: sign * pair[1].value)
    gain, error = sign * change.value, (change.high - change.low) / _STANDARD_ERRORS_IN_AN_INTERVAL
    return share * (1 - (error / gain) ** 2) if gain > error else 0.0
