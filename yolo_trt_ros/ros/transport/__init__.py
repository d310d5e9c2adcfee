"""How messages reach and leave the node: QoS, receiving threads and the calls into rcl."""
