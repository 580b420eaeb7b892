"""A saved model behind the Open Inference Protocol."""
