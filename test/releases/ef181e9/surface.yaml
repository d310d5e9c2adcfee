# The names and defaults that the release documents. They only ever stay as they are.
verbs:
  detect:
    positional: [model, pictures]
    flags: {--json: null, --out: null, --backend: auto, --score: 0.25, --iou: 0.45, --classes: null, --class-threshold: null,
      --max-detections: null, --buffers: null, --mono16-range: null, --threads: null, --delegate: null,
      --delegate-option: null, --triton-timeout: null, --description: null, --labels: null, --input-size: null,
      --plugin-library: null, --topic: null, --precision: fp16, --calibration: null, --batch: null, --workspace-mb: null,
      --dla-core: null, --optimization-level: null, --cache-dir: null, --tiles: null, --roi: null, --rotate: null,
      --ignore-mask: null, --classifier: null, --classifier-classes: null, --classifier-labels: null}
  inspect:
    positional: [file, pictures]
    flags: {--description: null, --labels: null, --input-size: null, --plugin-library: null, --topic: null}
  describe:
    positional: [model, pictures]
    flags: {-o: null, --output: null, --max-pictures: 40, --description: null, --labels: null, --input-size: null,
      --plugin-library: null, --topic: null}
  convert:
    positional: [model]
    flags: {-o: null, --output: null, --write-cache: null, --description: null, --labels: null, --input-size: null,
      --plugin-library: null, --topic: null, --precision: fp16, --calibration: null, --batch: null, --workspace-mb: null,
      --dla-core: null, --optimization-level: null, --cache-dir: null}
  build:
    positional: [model]
    flags: {-o: null, --output: null, --min-size: null, --max-size: null, --description: null, --labels: null,
      --input-size: null, --plugin-library: null, --topic: null, --precision: fp16, --calibration: null,
      --batch: null, --workspace-mb: null, --dla-core: null, --optimization-level: null, --cache-dir: null}
  export-triton:
    positional: [model]
    flags: {-o: null, --output: null, --name: null, --format: null, --description: null, --labels: null,
      --input-size: null, --plugin-library: null, --topic: null, --precision: fp16, --calibration: null,
      --batch: 8, --workspace-mb: null, --dla-core: null, --optimization-level: null, --cache-dir: null}
  verify:
    positional: [reference, candidate, pictures]
    flags: {--reference-backend: null, --reference-precision: fp32, --min-matched: 0.95, --out: null,
      --json: null, --score-tolerance: 0.02, --min-iou: 0.95, --pixel-tolerance: 1.0, --min-mask-iou: 0.95,
      --backend: auto, --score: 0.25, --iou: 0.45, --classes: null, --class-threshold: null, --max-detections: null,
      --buffers: null, --mono16-range: null, --threads: null, --delegate: null, --delegate-option: null,
      --triton-timeout: null, --description: null, --labels: null, --input-size: null, --plugin-library: null,
      --topic: null, --precision: fp16, --calibration: null, --batch: null, --workspace-mb: null, --dla-core: null,
      --optimization-level: null, --cache-dir: null}
  eval:
    positional: [model, pictures, annotations]
    flags: {--split: null, --json: null, --plots: null, --backend: auto, --score: 0.001, --iou: 0.7, --classes: null,
      --class-threshold: null, --max-detections: null, --buffers: null, --mono16-range: null, --threads: null,
      --delegate: null, --delegate-option: null, --triton-timeout: null, --description: null, --labels: null,
      --input-size: null, --plugin-library: null, --topic: null, --precision: fp16, --calibration: null,
      --batch: null, --workspace-mb: null, --dla-core: null, --optimization-level: null, --cache-dir: null,
      --tiles: null, --roi: null, --rotate: null, --ignore-mask: null}
  replay:
    positional: [model, bag]
    flags: {-o: null, --output: null, --with-input: switch, --storage: null, --jobs: null, --ray: null,
      --redo: switch, --json: null, --params-file: null, --video: null, --no-masks: switch, --tracking: switch,
      --no-tracking: switch, --no-camera-motion: switch, --track-timeout: null, --jpeg-decoder: null,
      --class-id-format: null, --name: /yolo, --backend: null, --score: null, --iou: null, --classes: null,
      --class-threshold: null, --max-detections: null, --buffers: null, --mono16-range: null, --threads: null,
      --delegate: null, --delegate-option: null, --triton-timeout: null, --description: null, --labels: null,
      --input-size: null, --plugin-library: null, --topic: null, --precision: null, --calibration: null,
      --batch: null, --workspace-mb: null, --dla-core: null, --optimization-level: null, --cache-dir: null,
      --tiles: null, --roi: null, --rotate: null, --ignore-mask: null, --classifier: null, --classifier-classes: null,
      --classifier-labels: null}
  compare:
    positional: [reference, candidate]
    flags: {--junit: null, --min-score: 0.27, --html: null, --keypoint-tolerance: 3.0, --3d-tolerance: 0.05,
      --score-tolerance: 0.02, --min-iou: 0.95, --pixel-tolerance: 1.0, --min-mask-iou: 0.95}
  harvest:
    positional: [model, pictures]
    flags: {-o: null, --output: null, --second: null, --limit: 200, --unsure-below: 0.5, --backend: auto,
      --score: 0.25, --iou: 0.45, --classes: null, --class-threshold: null, --max-detections: null, --buffers: null,
      --mono16-range: null, --threads: null, --delegate: null, --delegate-option: null, --triton-timeout: null,
      --description: null, --labels: null, --input-size: null, --plugin-library: null, --topic: null,
      --precision: fp16, --calibration: null, --batch: null, --workspace-mb: null, --dla-core: null, --optimization-level: null,
      --cache-dir: null, --tiles: null, --roi: null, --rotate: null, --ignore-mask: null}
  cache:
    positional: [action]
    flags: {--older-than: null, --max-mb: null, --all: switch, --cache-dir: null}
  bench:
    positional: [model, pictures]
    flags: {--size: null, --frames: 200, --json: null, --backend: auto, --score: 0.25, --iou: 0.45, --classes: null,
      --class-threshold: null, --max-detections: null, --buffers: null, --mono16-range: null, --threads: null,
      --delegate: null, --delegate-option: null, --triton-timeout: null, --description: null, --labels: null,
      --input-size: null, --plugin-library: null, --topic: null, --precision: fp16, --calibration: null,
      --batch: null, --workspace-mb: null, --dla-core: null, --optimization-level: null, --cache-dir: null,
      --tiles: null, --roi: null, --rotate: null, --ignore-mask: null, --classifier: null, --classifier-classes: null,
      --classifier-labels: null}
  doctor:
    positional: []
    flags: {}
parameters:
  model:
    default: ''
    live: true
    takes: []
  description:
    default: ''
    live: true
    takes: []
  labels:
    default: ''
    live: true
    takes: []
  precision:
    default: fp16
    live: true
    takes: [fp32, fp16, int8, auto]
  calibration:
    default: ''
    live: true
    takes: []
  calibration_topic:
    default: ''
    live: true
    takes: []
  input_size:
    default: ''
    live: true
    takes: []
  classifier:
    default: ''
    live: true
    takes: []
  classifier_classes:
    default: []
    live: true
    takes: []
  classifier_labels:
    default: ''
    live: true
    takes: []
  backend:
    default: auto
    live: false
    takes: [auto, tensorrt, onnxruntime, litert, triton]
  batch:
    default: 0
    live: false
    takes: [0, 64]
  workspace_mb:
    default: 0
    live: false
    takes: [0, 262144]
  dla_core:
    default: -1
    live: false
    takes: [-1, 3]
  optimization_level:
    default: -1
    live: false
    takes: [-1, 5]
  buffers:
    default: auto
    live: false
    takes: [auto, mapped, copied]
  jpeg_decoder:
    default: auto
    live: false
    takes: [auto, cpu, hardware]
  plugin_libraries:
    default: []
    live: false
    takes: []
  delegate:
    default: ''
    live: false
    takes: []
  delegate_options:
    default: {}
    live: false
    takes: []
  threads:
    default: 0
    live: false
    takes: [0, 256]
  triton_timeout:
    default: 2.0
    live: false
    takes: [0.001, 600.0]
  cache_dir:
    default: ''
    live: false
    takes: []
  build_only:
    default: false
    live: false
    takes: []
  score_threshold:
    default: 0.25
    live: true
    takes: [0.0, 1.0]
  iou_threshold:
    default: 0.45
    live: true
    takes: [0.0, 1.0]
  classes:
    default: []
    live: true
    takes: []
  class_thresholds:
    default: {}
    live: true
    takes: []
  max_detections:
    default: 300
    live: false
    takes: [1, 3000]
  class_id_format:
    default: name
    live: false
    takes: [name, index]
  cameras:
    default: []
    live: false
    takes: []
  topic:
    default: image
    live: false
    takes: []
  transport:
    default: auto
    live: false
    takes: [auto, raw, compressed]
  mono16_range:
    default: []
    live: false
    takes: []
  tiles:
    default: ''
    live: false
    takes: []
  roi:
    default: []
    live: false
    takes: []
  rotate:
    default: 0
    live: false
    takes: [0, 270]
  ignore_mask:
    default: ''
    live: false
    takes: []
  depth_topic:
    default: ''
    live: false
    takes: []
  cloud_topic:
    default: ''
    live: false
    takes: []
  camera_info_topic:
    default: ''
    live: false
    takes: []
  rectified:
    default: auto
    live: false
    takes: [auto, 'true', 'false']
  depth_camera_info_topic:
    default: ''
    live: false
    takes: []
  depth_rectified:
    default: auto
    live: false
    takes: [auto, 'true', 'false']
  depth_is_aligned:
    default: false
    live: false
    takes: []
  queue:
    default: latest
    live: false
    takes: [latest, all]
  queue_size:
    default: 100
    live: false
    takes: [1, 10000]
  max_rate:
    default: 0.0
    live: true
    takes: [0.0, 10000.0]
  on_demand:
    default: false
    live: false
    takes: []
  tracking:
    default: false
    live: false
    takes: []
  track_timeout:
    default: 1.0
    live: false
    takes: [0.01, 60.0]
  camera_motion:
    default: true
    live: false
    takes: []
  depth_tolerance:
    default: 0.02
    live: false
    takes: [0.0, 10.0]
  target_frame:
    default: ''
    live: false
    takes: []
  object_sizes:
    default: {}
    live: false
    takes: []
  builtin_sizes:
    default: auto
    live: false
    takes: [auto, 'true', 'false']
  autostart:
    default: true
    live: false
    takes: []
launch:
  cameras.launch.yaml: {params_file: $(find-pkg-share yolo_trt_ros)/config/cameras.yaml, view: front}
  detector.launch.yaml: {model: '', image: '', description: '', labels: '', backend: '', precision: '',
    calibration: '', score_threshold: '', iou_threshold: '', classes: '', tiles: '', roi: '', rotate: '',
    ignore_mask: '', tracking: '', on_demand: '', queue: '', depth: '', depth_camera_info: '', cloud: '',
    target_frame: '', camera_info: '', build_only: '', use_sim_time: '', namespace: '', name: yolo, params_file: $(find-pkg-share
      yolo_trt_ros)/config/default.yaml, large_images: 'false', respawn: 'false', rviz: 'false', view: '',
    fixed_frame: map}
  lidar.launch.yaml: {params_file: $(find-pkg-share yolo_trt_ros)/config/lidar.yaml, fixed_frame: odom}
  replay.launch.yaml: {bag: null, rate: '1.0', queue: all, use_sim_time: 'true'}
  rgbd.launch.yaml: {params_file: $(find-pkg-share yolo_trt_ros)/config/rgbd.yaml, fixed_frame: camera_link}
topics: {detections: vision_msgs/msg/Detection2DArray, instance_mask: sensor_msgs/msg/Image, class_mask: sensor_msgs/msg/Image,
  keypoints: sensor_msgs/msg/PointCloud2, detections_3d: vision_msgs/msg/Detection3DArray, markers: visualization_msgs/msg/MarkerArray,
  object_points: sensor_msgs/msg/PointCloud2, tracks: sensor_msgs/msg/PointCloud2, keypoints_3d: sensor_msgs/msg/PointCloud2}
descriptions: [obb, pose, scaled_yolov4_pytorch, tao_yolov4, tensorrt_demos, tensorrt_demos_letterbox,
  yolov5_raw, yolov7_raw, yolox, yolox_decoded, yolox_legacy]
