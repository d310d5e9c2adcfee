"""TensorRT: engine files, the network, and what differs between versions."""
