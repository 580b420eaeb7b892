"""Retrieval without selection bias."""
