"""What users call: they fit, judge and save."""
