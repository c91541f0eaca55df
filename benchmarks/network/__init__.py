"""The network presets beside PyTorch."""
