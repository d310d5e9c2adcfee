"""Frames through a network: letterbox, decode, NMS and masks, on the CPU and in CUDA."""
