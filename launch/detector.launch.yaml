# One node. An argument that is left unset never overrides the parameter file.
launch:
  - arg: {name: model, default: "", description: "The .onnx, .engine, .tflite or .cfg file, hf:// or triton:// name, or YAML description."}
  - arg: {name: image, default: "", description: "The image topic."}
  - arg: {name: description, default: "", description: "A model description; see config/models."}
  - arg: {name: labels, default: "", description: "A file of class names, or coco."}
  - arg: {name: backend, default: "", description: "auto, tensorrt, onnxruntime, litert or triton."}
  - arg: {name: precision, default: "", description: "fp32, fp16, int8 or auto."}
  - arg: {name: calibration, default: "", description: "Calibration data for int8 and auto."}
  - arg: {name: score_threshold, default: "", description: "0 to 1."}
  - arg: {name: iou_threshold, default: "", description: "0 to 1."}
  - arg: {name: classes, default: "", description: "Such as [person, car] or [0, 2]."}
  - arg: {name: tiles, default: "", description: "auto or COLUMNSxROWS, for small objects."}
  - arg: {name: roi, default: "", description: "x, y, width, height, such as [0, 400, 1920, 680]."}
  - arg: {name: rotate, default: "", description: "0, 90, 180 or 270, clockwise."}
  - arg: {name: ignore_mask, default: "", description: "A picture that is white where nothing is to be found."}
  - arg: {name: tracking, default: "", description: "true or false."}
  - arg: {name: on_demand, default: "", description: "true runs a frame only when ~/trigger is called."}
  - arg: {name: queue, default: "", description: "latest or all."}
  - arg: {name: depth, default: "", description: "A depth image topic, for 3D."}
  - arg: {name: depth_camera_info, default: "", description: "The depth's own CameraInfo, if it is not aligned."}
  - arg: {name: cloud, default: "", description: "A lidar's PointCloud2 topic, for 3D."}
  - arg: {name: target_frame, default: "", description: "The frame of all 3D output, such as odom."}
  - arg: {name: camera_info, default: "", description: "The CameraInfo topic, for 3D."}
  - arg: {name: build_only, default: "", description: "true builds the engine and exits."}
  - arg: {name: use_sim_time, default: "", description: "true or false."}
  - arg: {name: namespace, default: "", description: "The node's namespace."}
  - arg: {name: name, default: yolo, description: "The node's name."}
  - arg:
      name: params_file
      default: $(find-pkg-share yolo_trt_ros)/config/default.yaml
      description: A parameter file.
  - arg: {name: large_images, default: "false", description: "Use config/fastdds_large_images.xml for rviz2 too, and however small /dev/shm is."}
  - arg: {name: respawn, default: "false", description: "Restart the node if it exits."}
  - arg: {name: rviz, default: "false", description: "Also start rviz2."}
  - arg: {name: view, default: "", description: "With several cameras, the one that rviz2 shows."}
  - arg: {name: fixed_frame, default: map, description: "rviz2's fixed frame, for the 3D markers."}

  # The second name is Fast DDS 3's.
  - set_env:
      if: $(var large_images)
      name: FASTRTPS_DEFAULT_PROFILES_FILE
      value: $(find-pkg-share yolo_trt_ros)/config/fastdds_large_images.xml
  - set_env:
      if: $(var large_images)
      name: FASTDDS_DEFAULT_PROFILES_FILE
      value: $(env FASTRTPS_DEFAULT_PROFILES_FILE)

  - node:
      pkg: yolo_trt_ros
      exec: detector_node
      namespace: $(var namespace)
      name: $(var name)
      output: screen
      respawn: $(var respawn)
      respawn_delay: 2.0
      param:
        - from: $(var params_file)
        # The node lets each of these override the parameter of that name, unless it is empty.
        # Nested, they take one temporary file and not one each.
        - name: launch
          param:
            - {name: model, value: "$(var model)", type: str}
            - {name: topic, value: "$(var image)", type: str}
            - {name: description, value: "$(var description)", type: str}
            - {name: labels, value: "$(var labels)", type: str}
            - {name: backend, value: "$(var backend)", type: str}
            - {name: precision, value: "$(var precision)", type: str}
            - {name: calibration, value: "$(var calibration)", type: str}
            - {name: score_threshold, value: "$(var score_threshold)", type: str}
            - {name: iou_threshold, value: "$(var iou_threshold)", type: str}
            - {name: classes, value: "$(var classes)", type: str}
            - {name: tiles, value: "$(var tiles)", type: str}
            - {name: roi, value: "$(var roi)", type: str}
            - {name: rotate, value: "$(var rotate)", type: str}
            - {name: ignore_mask, value: "$(var ignore_mask)", type: str}
            - {name: tracking, value: "$(var tracking)", type: str}
            - {name: on_demand, value: "$(var on_demand)", type: str}
            - {name: queue, value: "$(var queue)", type: str}
            - {name: depth_topic, value: "$(var depth)", type: str}
            - {name: depth_camera_info_topic, value: "$(var depth_camera_info)", type: str}
            - {name: cloud_topic, value: "$(var cloud)", type: str}
            - {name: target_frame, value: "$(var target_frame)", type: str}
            - {name: camera_info_topic, value: "$(var camera_info)", type: str}
            - {name: build_only, value: "$(var build_only)", type: str}
            - {name: use_sim_time, value: "$(var use_sim_time)", type: str}

  - group:
      if: $(var rviz)
      children:
        - let:
            name: shown
            value: $(eval "'$(var name)/$(var view)'.rstrip('/')")
        - node:
            pkg: rviz2
            exec: rviz2
            namespace: $(var namespace)
            args: -d $(find-pkg-share yolo_trt_ros)/config/yolo.rviz -f $(var fixed_frame)
            param:
              - {name: use_sim_time, value: "$(eval \"'$(var use_sim_time)'.lower() == 'true'\")"}
            remap:
              - {from: /yolo/overlay, to: $(var shown)/overlay}
              - {from: /yolo/markers, to: $(var shown)/markers}
              - {from: /yolo/object_points, to: $(var shown)/object_points}
              - {from: /yolo/tracks, to: $(var shown)/tracks}
              - {from: /yolo/keypoints_3d, to: $(var shown)/keypoints_3d}
              - {from: /points, to: "$(eval \"'$(var cloud)' or '/points'\")"}
