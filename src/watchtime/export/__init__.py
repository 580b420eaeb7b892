"""A torch module and vocabularies in, a checked ONNX graph out."""
