"""Frames straight from a device, a stream, a video file or a GStreamer pipeline."""
