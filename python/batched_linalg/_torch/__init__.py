"""Derivatives for torch: reverse and forward mode, to second order.

node.py is what torch sees of a blockwise call, and batch.py what that calls. holders.py leads from
a container's tensors to one flat tensor, and padding.py from there to the formulas' stacks.
linear.py is the node of products and copies. A tracer sees none of these: see `_tracing`.
"""
