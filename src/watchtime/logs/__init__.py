"""The spec, reading, the audit and splits: files in, typed batches out."""
