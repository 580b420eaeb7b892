"""The one training loop: devices, early stopping, checkpoints and workers."""
