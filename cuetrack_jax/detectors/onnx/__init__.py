"""Detectors that other projects export to ONNX, run by ONNX Runtime."""
