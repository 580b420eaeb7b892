"""Simulators, and recipes for public logs."""
