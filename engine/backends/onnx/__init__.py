"""ONNX Runtime as a back end: what every processor runs."""
