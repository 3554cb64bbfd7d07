"""Checks against the real headers, libraries and compilers of both vendors."""
