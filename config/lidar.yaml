# TF must join the camera's optical frame, the lidar's frame and target_frame.
/**:
  ros__parameters:
    topic: /camera/image_raw
    cloud_topic: /points
    target_frame: odom
    tracking: true
