"""Heads x correctors x seeds, all judged on the same rows."""

from watchtime.experiments.compare.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
