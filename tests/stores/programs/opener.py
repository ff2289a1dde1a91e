"""Opens each file that it is sent, and adds a task."""

import actors

while path := input("ready\n"):
    with actors.connect(f"sqlite:///{path}") as client:
        client.add("shop:work", actors.Once())
