"""What the library needs of CuPy and of torch's device calls, on simulated memory."""
