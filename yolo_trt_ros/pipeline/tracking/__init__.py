"""Ids that hold from frame to frame, and velocities."""
