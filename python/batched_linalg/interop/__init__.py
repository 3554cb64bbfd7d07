"""Adapters that let an existing simulation multiply, move and factor its blocks in batches.

Each imports its library only when it is used.
"""

from . import symmray, tenpy, varipeps, yastn

__all__ = ["symmray", "tenpy", "varipeps", "yastn"]
