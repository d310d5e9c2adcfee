rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data:
    yolo_trt_ros.run: 
      117de296e49311552be9df95e6c04b4183590dec7c80184415226ca57f93af4b
    yolo_trt_ros.tally: '{"frames": 2, "detections": 6, "bad_frames": 0}'
  duration:
    nanoseconds: 100000000
  files:
  - duration:
      nanoseconds: 100000000
    message_count: 15
    path: a.mcap
    starting_time:
      nanoseconds_since_epoch: 100010000000
  message_count: 15
  relative_file_paths:
  - a.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 100010000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 2
    topic_metadata:
      name: /yolo/detections
      offered_qos_profiles: ''
      serialization_format: cdr
      type: vision_msgs/msg/Detection2DArray
      type_description_hash: 
        RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968
  - message_count: 2
    topic_metadata:
      name: /yolo/instance_mask
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/Image
      type_description_hash: 
        RIHS01_d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47
  - message_count: 2
    topic_metadata:
      name: /yolo/class_mask
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/Image
      type_description_hash: 
        RIHS01_d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47
  - message_count: 2
    topic_metadata:
      name: /yolo/detections_3d
      offered_qos_profiles: ''
      serialization_format: cdr
      type: vision_msgs/msg/Detection3DArray
      type_description_hash: 
        RIHS01_793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018
  - message_count: 2
    topic_metadata:
      name: /yolo/object_points
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/PointCloud2
      type_description_hash: 
        RIHS01_9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5
  - message_count: 2
    topic_metadata:
      name: /yolo/tracks
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/PointCloud2
      type_description_hash: 
        RIHS01_9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5
  - message_count: 2
    topic_metadata:
      name: /yolo/markers
      offered_qos_profiles: ''
      serialization_format: cdr
      type: visualization_msgs/msg/MarkerArray
      type_description_hash: 
        RIHS01_86cb8800b6fb05b5eff1abd7a56f62a5641d3ae9a1c29e78e67e704f1d067dcf
  - message_count: 1
    topic_metadata:
      name: /yolo/label_info
      offered_qos_profiles: "- avoid_ros_namespace_conventions: false\n  deadline:
        {nsec: 4294967295, sec: 2147483647}\n  depth: 1\n  durability: 1\n  history:
        1\n  lifespan: {nsec: 4294967295, sec: 2147483647}\n  liveliness: 1\n  liveliness_lease_duration:
        {nsec: 4294967295, sec: 2147483647}\n  reliability: 1"
      serialization_format: cdr
      type: vision_msgs/msg/LabelInfo
      type_description_hash: 
        RIHS01_3d37df4015cdf660cc851c51897f2acd957e1ca6205ba0a99aebffb9406b0783
  version: 8
