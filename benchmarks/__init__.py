"""Benchmarks, run from the repository root as `python -m benchmarks.NAME`.

docs/performance.md describes the method and holds the current figures.
"""
