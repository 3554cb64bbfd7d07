"""A call as one operator in a graph of torch.compile, torch.export or make_fx.

record.py puts it there, with its arguments as text (trees.py). operator.py registers the operator,
which runs a program (programs.py). abstract.py tells the tracer what that will give.
"""
