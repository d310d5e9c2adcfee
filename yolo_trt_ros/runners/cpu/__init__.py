"""The stages in numpy and OpenCV: the path without a GPU, and the kernels' reference."""
