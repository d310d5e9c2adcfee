"""Frames in, results out: the Detector, its settings, loading and the scheduler."""
