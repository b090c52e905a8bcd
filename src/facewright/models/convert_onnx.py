"""Brings outside ONNX models to the interfaces that Facewright runs."""
