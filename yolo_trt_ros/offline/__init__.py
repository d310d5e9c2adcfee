"""Work on files, with no ROS installed: replay, compare, eval, verify and bench."""
