"""Watch-time heads: each is a label transform, a loss and a decoder around any network."""

from watchtime.heads.base import DistributionHead, Head
from watchtime.heads.distribution import Distribution
from watchtime.heads.duration_groups import DurationGroups
from watchtime.heads.hazard import Hazard

HEADS: dict[str, type[Head]] = {"hazard": Hazard}

__all__ = ["HEADS", "Distribution", "DistributionHead", "DurationGroups", "Hazard", "Head"]
