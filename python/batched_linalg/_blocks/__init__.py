"""Products, copies and contractions: the operations that are linear in each input.

Each comes down to fixed maps between flat arrays (linear.py), whose adjoints are such maps again.
copying.py and products.py have the two kinds of map, and contraction.py chains them. The `*_call`
files bind the public functions to these.
"""
