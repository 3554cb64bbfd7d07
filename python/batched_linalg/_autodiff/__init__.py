"""Applies the formulas to a batch, for any framework: a few padded stacks stand for all blocks."""
