"""The saved model's folder, and scoring through its graph. No torch."""
