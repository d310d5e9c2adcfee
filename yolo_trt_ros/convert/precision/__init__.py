"""An ONNX graph at another precision: FP32, FP16 or INT8."""
