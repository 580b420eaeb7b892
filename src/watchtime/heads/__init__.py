"""Watch-time heads."""
