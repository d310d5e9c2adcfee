"""Builds, checks and caches TensorRT engines."""
