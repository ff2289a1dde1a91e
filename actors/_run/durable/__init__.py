"""Durable functions, from the side of their run."""
