"""Tests tensor kernels that are written behind a PyTorch signature."""
