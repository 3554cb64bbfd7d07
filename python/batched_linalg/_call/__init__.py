"""The plain call: from containers and keywords to a job of the core, and back.

It knows an operation only by the description that the core gives of it.
"""
