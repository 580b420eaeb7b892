"""Results in, HTML out. No torch."""
