"""A store as this process uses it: with the rules, and with this process's code."""
