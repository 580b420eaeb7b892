"""Predictions in; slices, verdicts, drift and A/B results out. No torch, no drawing."""
