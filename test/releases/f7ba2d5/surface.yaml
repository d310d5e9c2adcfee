# The names and defaults that the release documents. They only ever stay as they are.
verbs:
  detect:
    positional: [model, pictures]
    flags: {--json: null, --out: null, --backend: auto, --score: 0.25, --iou: 0.45, --classes: null, --class-threshold: null,
      --max-detections: null, --threads: null, --delegate: null, --delegate-option: null, --description: null,
      --labels: null, --input-size: null, --plugin-library: null, --topic: null, --precision: fp16, --calibration: null,
      --batch: null, --workspace-mb: null, --dla-core: null, --cache-dir: null}
  inspect:
    positional: [file, pictures]
    flags: {--description: null, --labels: null, --input-size: null, --plugin-library: null, --topic: null}
  convert:
    positional: [model]
    flags: {-o: null, --output: null, --write-cache: null, --description: null, --labels: null, --input-size: null,
      --plugin-library: null, --topic: null, --precision: fp16, --calibration: null, --batch: null, --workspace-mb: null,
      --dla-core: null, --cache-dir: null}
  build:
    positional: [model]
    flags: {-o: null, --output: null, --min-size: null, --max-size: null, --description: null, --labels: null,
      --input-size: null, --plugin-library: null, --topic: null, --precision: fp16, --calibration: null,
      --batch: null, --workspace-mb: null, --dla-core: null, --cache-dir: null}
  verify:
    positional: [reference, candidate, pictures]
    flags: {--reference-backend: null, --reference-precision: fp32, --min-matched: 0.95, --out: null,
      --json: null, --score-tolerance: 0.02, --min-iou: 0.95, --pixel-tolerance: 1.0, --min-mask-iou: 0.95,
      --backend: auto, --score: 0.25, --iou: 0.45, --classes: null, --class-threshold: null, --max-detections: null,
      --threads: null, --delegate: null, --delegate-option: null, --description: null, --labels: null,
      --input-size: null, --plugin-library: null, --topic: null, --precision: fp16, --calibration: null,
      --batch: null, --workspace-mb: null, --dla-core: null, --cache-dir: null}
  eval:
    positional: [model, pictures, annotations]
    flags: {--json: null, --backend: auto, --score: 0.001, --iou: 0.7, --classes: null, --class-threshold: null,
      --max-detections: null, --threads: null, --delegate: null, --delegate-option: null, --description: null,
      --labels: null, --input-size: null, --plugin-library: null, --topic: null, --precision: fp16, --calibration: null,
      --batch: null, --workspace-mb: null, --dla-core: null, --cache-dir: null}
  replay:
    positional: [model, bag]
    flags: {-o: null, --output: null, --video: null, --no-masks: switch, --tracking: switch, --track-timeout: 1.0,
      --class-id-format: name, --name: /yolo, --backend: auto, --score: 0.25, --iou: 0.45, --classes: null,
      --class-threshold: null, --max-detections: null, --threads: null, --delegate: null, --delegate-option: null,
      --description: null, --labels: null, --input-size: null, --plugin-library: null, --topic: null,
      --precision: fp16, --calibration: null, --batch: null, --workspace-mb: null, --dla-core: null, --cache-dir: null}
  compare:
    positional: [reference, candidate]
    flags: {--junit: null, --min-score: 0.27, --score-tolerance: 0.02, --min-iou: 0.95, --pixel-tolerance: 1.0,
      --min-mask-iou: 0.95}
  bench:
    positional: [model, pictures]
    flags: {--size: null, --frames: 200, --json: null, --backend: auto, --score: 0.25, --iou: 0.45, --classes: null,
      --class-threshold: null, --max-detections: null, --threads: null, --delegate: null, --delegate-option: null,
      --description: null, --labels: null, --input-size: null, --plugin-library: null, --topic: null,
      --precision: fp16, --calibration: null, --batch: null, --workspace-mb: null, --dla-core: null, --cache-dir: null}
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
    takes: [fp32, fp16, int8]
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
  backend:
    default: auto
    live: false
    takes: [auto, tensorrt, onnxruntime, litert]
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
    takes: [0, 1]
  iou_threshold:
    default: 0.45
    live: true
    takes: [0, 1]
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
  depth_topic:
    default: ''
    live: false
    takes: []
  camera_info_topic:
    default: ''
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
    takes: [0, 10000]
  tracking:
    default: false
    live: false
    takes: []
  track_timeout:
    default: 1.0
    live: false
    takes: [0.01, 60]
  depth_tolerance:
    default: 0.02
    live: false
    takes: [0, 10]
  autostart:
    default: true
    live: false
    takes: []
launch:
  cameras.launch.yaml: {params_file: $(find-pkg-share yolo_trt_ros)/config/cameras.yaml, view: front}
  detector.launch.yaml: {model: '', image: '', description: '', labels: '', backend: '', precision: '',
    calibration: '', score_threshold: '', iou_threshold: '', classes: '', tracking: '', queue: '', depth: '',
    camera_info: '', build_only: '', use_sim_time: '', namespace: '', name: yolo, params_file: $(find-pkg-share
      yolo_trt_ros)/config/default.yaml, respawn: 'false', rviz: 'false', view: '', fixed_frame: map}
  replay.launch.yaml: {bag: null, rate: '1.0', queue: all, use_sim_time: 'true'}
  rgbd.launch.yaml: {params_file: $(find-pkg-share yolo_trt_ros)/config/rgbd.yaml, fixed_frame: camera_link}
