"""Correctors of a frozen model, one file each."""
