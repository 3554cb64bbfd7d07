"""The derivative formulas, once for every framework. docs/gradients.md states the mathematics.

A formula acts on stacks of zero-padded blocks, with any leading axes. It uses only differentiable,
out-of-place operations on the factors, which is what gives second derivatives, `vmap` and every
device. It reaches them through the arrays' operators and a namespace `xp`, which has NumPy's

    amax, clip, concatenate, cumsum, finfo, isnan, maximum, minimum, ones_like, sign, sqrt, tril,
    triu, where, zeros_like

and `is_complex`, and the few functions that `_torch/namespace.py` defines.
"""
