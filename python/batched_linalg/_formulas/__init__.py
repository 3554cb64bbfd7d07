"""The derivative formulas, once for every framework. docs/gradients.md states the mathematics.

A formula acts on stacks of zero-padded blocks. It uses only differentiable, out-of-place operations
on the factors, which is what gives second derivatives, `vmap` and every device. It reaches them
through the arrays' operators and a `Namespace`, which is always called `xp`.
"""
