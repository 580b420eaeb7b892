"""Correct a frozen watch-time model, train published watch-time heads, and debias retrieval."""
