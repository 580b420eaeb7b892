"""Results in, HTML out. No torch."""

from watchtime.report.context import Context

__all__ = ["Context"]
