"""A camera's pipeline, from its images to its messages. Nothing here imports rclpy."""
