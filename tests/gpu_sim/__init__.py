"""Simulated CUDA and ROCm devices, and the tests that run the GPU path on them."""
