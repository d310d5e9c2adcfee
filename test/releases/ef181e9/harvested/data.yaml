# Model-labelled by yolo_trt harvest: correct the labels before training on them.
train: images
val: images
names:
  0: ball
  1: crate
  2: cone
