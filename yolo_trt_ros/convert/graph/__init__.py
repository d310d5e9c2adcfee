"""Edits of an ONNX graph's structure."""
