import math
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import somersd

from watchtime.errors import InputError
from watchtime.metrics import grouped_xauc, xauc
from watchtime.metrics.ranks import Sorted

RULES = ("exclude", "wrong", "right")
VALUES = st.one_of(
    st.sampled_from([0.0, -0.0, 1.0, math.nextafter(1, 2), math.nextafter(1, 0), -1.0, 5e-324]),
    st.floats(allow_nan=False, allow_infinity=False),
)
ROWS = st.lists(st.tuples(VALUES, VALUES, st.integers(0, 3), st.integers(1, 3)), min_size=1, max_size=40)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def every_pair(actual, predicted, ties):
    credits = []
    for (y, p), (other_y, other_p) in combinations(zip(actual, predicted, strict=True), 2):
        if y != other_y:
            credits.append(0.5 if p == other_p else float((y < other_y) == (p < other_p)))
        elif ties != "exclude":
            credits.append(float(ties == "right"))
    return sum(credits) / len(credits) if credits else math.nan


def every_pair_in_groups(actual, predicted, groups, ties):
    members = [groups == group for group in set(groups)]
    used = [rows for rows in members if len(set(actual[rows])) > 1]
    total = sum(rows.sum() * every_pair(actual[rows], predicted[rows], ties) for rows in used)
    return total / sum(rows.sum() for rows in used) if used else math.nan, len(used), len(members)


@seeded
@given(ROWS)
def test_xauc_equals_a_count_of_every_pair_and_weights_repeat_rows(rows):
    actual, predicted, groups, weight = map(np.array, zip(*rows, strict=True))
    repeated = [column.repeat(weight) for column in (actual, predicted, groups)]
    for ties in RULES:
        for ours, expected in [
            (xauc(actual, predicted, ties=ties), every_pair(actual, predicted, ties)),
            (xauc(actual, predicted, weight, ties), every_pair(*repeated[:2], ties)),
            (grouped_xauc(actual, predicted, groups, ties=ties), every_pair_in_groups(actual, predicted, groups, ties)),
            (grouped_xauc(actual, predicted, groups, weight, ties), every_pair_in_groups(*repeated, ties)),
        ]:
            np.testing.assert_allclose(ours, expected, atol=1e-12)


@pytest.mark.parametrize("distinct", [16, 17, 256, 257, 4097])
def test_xauc_equals_somers_d_at_every_depth_of_the_tree(distinct):
    rng = np.random.default_rng(distinct)
    actual = rng.permutation(6000) % distinct
    predicted = (actual / distinct + rng.normal(size=6000)).round().clip(-1, 1).astype(np.float32)
    if distinct < 1000:
        expected = (1 + somersd(actual, predicted).statistic) / 2
    else:  # SciPy's is too slow here
        higher = [np.sign(p - predicted[actual < y]) for y, p in zip(actual, predicted, strict=True)]
        expected = (1 + sum(float(signs.sum()) for signs in higher) / sum(map(len, higher))) / 2
    assert xauc(actual, predicted) == pytest.approx(expected, abs=1e-12)
    twice = grouped_xauc(np.tile(actual, 2), np.tile(predicted, 2), np.repeat([0, 1], 6000))
    assert twice.value == pytest.approx(expected, abs=1e-12)


def test_values_that_differ_only_in_their_last_bits_are_sorted():
    values = 1 + np.random.default_rng(0).permutation(5000) * np.finfo(float).eps
    assert np.array_equal(Sorted(values).order, values.argsort())


def test_the_named_rules_on_tied_labels():
    assert [xauc([0, 0, 0, 5], [1, 2, 3, 4], ties=ties) for ties in RULES] == [1, 0.5, 1]
    assert xauc([0, 1, 2, 5], [3, 3, 3, 3]) == 0.5
    with pytest.raises(InputError, match="Did you mean 'wrong'"):
        xauc([1, 2], [1, 2], ties="wrog")


@pytest.mark.parametrize("ties", RULES)
def test_small_equal_weights_change_nothing(ties):
    actual, predicted = [0, 0, 1, 3, 3], [2, 1, 1, 0, 5]
    assert xauc(actual, predicted, [0.2] * 5, ties) == pytest.approx(xauc(actual, predicted, ties=ties))


def test_a_user_whose_labels_are_all_equal_is_left_out_and_counted():
    result = grouped_xauc([1, 2, 3, 7, 7], [1, 3, 2, 4, 5], ["a", "a", "a", "b", "b"], [0.1, 0.1, 0.1, 0.7, 0.3])
    assert str(result) == "0.6667 (1 of 2 groups used)"


def test_ids_beyond_float_precision_stay_distinct():
    assert grouped_xauc([1, 2, 1, 2], [1, 2, 4, 3], [2**53, 2**53, 2**53 + 1, 2**53 + 1]) == (0.5, 2, 2)


@pytest.mark.parametrize("groups", [["a", None], [1.0, math.nan], [None, None], [1]])
def test_missing_ids_are_refused(groups):
    with pytest.raises(InputError, match="groups"):
        grouped_xauc([1, 2], [1, 2], groups)


def test_importing_the_metrics_loads_nothing_heavy():
    code = "import sys, watchtime.metrics; print({'numba', 'scipy', 'torch', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
