"""The GPU itself: its context, its memory, CUDA graphs and the kernel compiler."""
