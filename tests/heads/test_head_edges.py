import numpy as np
import pytest
import torch

from watchtime.errors import InputError
from watchtime.heads import CREAD, EMD, TPM, VR, DistillSoftmax, DurationGroups, Hazard
from watchtime.heads.edges import equal_frequency_edges


@pytest.mark.parametrize(("kind", "width"), [(Hazard, 2 + 9), (TPM, 2), (CREAD, 2), (EMD, 3), (DistillSoftmax, 3)])
def test_tied_labels_give_fewer_bins(kind, width):
    head = kind(bins=4).fit([0, 0, 0, 0, 0, 0, 3, 9])
    assert head.bins.edges.tolist() == [[0, 3]]
    assert head.bins.values.tolist() == [[0, 3, 9]]
    assert head.width == width


@pytest.mark.parametrize("cuts", ["adaptive", "equal-frequency", "equal-width"])
def test_no_bin_is_empty_and_zeros_have_their_own(plays, cuts):
    edges = CREAD(cuts=cuts).fit(*plays).bins.edges[0]
    assert edges[0] == 0
    assert 20 <= len(edges) <= 30
    assert torch.bucketize(plays[0], edges).bincount(minlength=len(edges) + 1).min() > 0


def test_adaptive_cuts_lower_the_papers_bound():
    seconds = np.random.default_rng(0).beta(1, 3, 5000) * 100

    def bound(cuts):
        edges = CREAD(cuts=cuts, beta=50).fit(seconds).bins.edges[0].tolist()
        counts, edges = np.histogram(seconds, [0, *edges, np.quantile(seconds, 0.999)])
        p, w = counts / counts.sum(), np.diff(edges)
        return sum(p**2) * sum(w**2 / p) + 50 * sum(p**2) * sum(w**2)

    assert bound("adaptive") < 0.95 * min(bound("equal-frequency"), bound("equal-width"))


def test_equal_frequency_edges():
    assert equal_frequency_edges(np.arange(1.0, 9), 4).tolist() == [2, 4, 6]
    assert equal_frequency_edges(np.arange(1.0, 5), 2, np.array([3.0, 1, 1, 1])).tolist() == [1]
    assert equal_frequency_edges(np.full(5, 7.0), 4).tolist() == []


def test_one_outlier_does_not_move_the_scale(plays):
    seconds = plays[0].clone()
    seconds[0] = 1e7
    assert VR().fit(seconds).scale.item() == pytest.approx(VR().fit(plays[0]).scale.item(), rel=0.01)


def test_fixed_duration_edges_need_no_fit():
    groups = DurationGroups([10, 30])
    assert groups.count == 4
    assert groups(torch.tensor([float("nan"), 0, -1, 5, 10, 11, 31])).tolist() == [0, 0, 0, 1, 1, 2, 3]


@pytest.mark.parametrize("duration", [[7, 7, 7], [0, float("nan")]])
def test_one_duration_or_none_gives_one_known_group(duration):
    groups = DurationGroups(4).fit(duration)
    assert (groups.count, groups.edges) == (2, [])


@pytest.mark.parametrize("edges", [[30, 10], [0, 10], [10, 10], [float("nan")]])
def test_bad_duration_edges_are_refused(edges):
    with pytest.raises(InputError, match="strictly rising"):
        DurationGroups(edges)
