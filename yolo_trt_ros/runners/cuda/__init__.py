"""The stages as CUDA kernels, with the buffers and the graph that run them."""
