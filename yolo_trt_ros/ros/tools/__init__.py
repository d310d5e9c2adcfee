"""Small ROS programs beside the node."""
