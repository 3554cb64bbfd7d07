"""From containers and keywords to a job of the core, and back.

bind.py says what a call is, whoever executes it, and run.py runs a job on arrays in memory. An
operation is known here only by the description that the core gives of it.
"""
