"""Darknet's .cfg and .weights files as an ONNX graph."""
