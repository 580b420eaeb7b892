"""Vocabularies, scaling and per-id statistics, fitted once."""
