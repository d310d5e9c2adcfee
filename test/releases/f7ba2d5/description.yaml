# Every key of the format. No one model needs them all.
version: 1
model: nets/tiny.cfg
weights: nets/tiny.weights
plugin_libraries: [/opt/libyolo_layer.so]
layout: darknet
task: pose
names: [no, 007, traffic light]
keypoints: [17, 3]
input_size: 416x256
preprocessing: darknet_letterbox
color: bgr
resize: top_left
pad: mean
scale: 0.5
mean: [1, 2, 3]
std: [4, 5, 6]
normalized: true
box_format: corners
logits: false
anchors: [[10, 14, 23, 27], [81, 82, 135, 169]]
scale_x_y: [1.05, 1.1]
new_coords: true
objectness_only: false
class_agnostic: true
nms_iou: 0.6
