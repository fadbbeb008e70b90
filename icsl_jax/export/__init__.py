"""Writing a model as ONNX. inference/onnx_runner.py runs the result."""
