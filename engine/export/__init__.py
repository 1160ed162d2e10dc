"""Exports a PyTorch model as ONNX graphs, by running its own modules on traced values.

`torch.onnx.export` takes many seconds for each graph, and has no int8 that scales each row alone.
"""
