"""Results as serialised ROS messages. rclpy publishes such bytes, and bags store them."""
