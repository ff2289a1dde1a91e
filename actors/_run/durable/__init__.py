"""Durable functions, from the side of their run.

A call such as `ctx.step` enters by `runner.py`, and is carried out in `journal.py`.
"""
