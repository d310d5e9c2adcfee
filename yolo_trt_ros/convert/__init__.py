"""From the user's file to the ONNX graph that is run or built."""
