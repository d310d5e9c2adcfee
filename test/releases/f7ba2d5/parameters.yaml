/**:
  ros__parameters:
    model: ""
    description: ""
    labels: ""
    precision: fp32
    calibration: ""
    calibration_topic: ""
    input_size: 256x192
    backend: onnxruntime
    batch: 2
    workspace_mb: 512
    dla_core: -1
    plugin_libraries: ""
    delegate: ""
    delegate_options: ""
    threads: 1
    cache_dir: ""
    build_only: false
    score_threshold: 0.3
    iou_threshold: 0.5
    classes: [ball, cone]
    class_thresholds:
      cone: 0.4
    max_detections: 50
    class_id_format: index
    cameras: [front, rear]
    transport: auto
    front:
      topic: front/color
      depth_topic: front/depth
      camera_info_topic: front/info
    rear:
      transport: compressed
    queue: all
    queue_size: 20
    max_rate: 100
    tracking: true
    track_timeout: 2.0
    depth_tolerance: 0.03
    autostart: true
