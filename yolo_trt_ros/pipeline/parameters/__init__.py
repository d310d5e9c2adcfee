"""The parameters that the node and `replay` share."""
