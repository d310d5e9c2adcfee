# Tracked 3D objects from a camera and a lidar. Takes every argument of detector.launch.yaml.
launch:
  - arg:
      name: params_file
      default: $(find-pkg-share yolo_trt_ros)/config/lidar.yaml
      description: A parameter file with topic and cloud_topic; image:= and cloud:= override them.
  - arg: {name: fixed_frame, default: odom, description: "rviz2's fixed frame."}
  - include:
      file: $(find-pkg-share yolo_trt_ros)/launch/detector.launch.yaml
