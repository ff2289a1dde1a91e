"""Running users' code: on the loop, in a thread or in a process.

Start reading at `attempt.py`, which takes one run from its claim to its result.
"""
