"""Pretrained networks: from their published weights to an ONNX graph that a recipe can hold."""
