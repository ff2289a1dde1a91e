"""Running users' code: on the loop, in a thread or in a process."""
