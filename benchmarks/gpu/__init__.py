"""All GPU tests and benchmarks, on simulated data: python -m benchmarks.gpu"""
