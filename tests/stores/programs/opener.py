"""Opens each file that it is sent, and adds a task. With `upgrade` it plays a later version."""

import sys

import actors
from actors._db.sqlite.schema import SCHEMA

if sys.argv[1] == "upgrade":
    SCHEMA.steps.append(
        ["CREATE TABLE IF NOT EXISTS actors_upgrades (n)", "INSERT INTO actors_upgrades VALUES (1)"]
    )

while path := input("ready\n"):
    with actors.connect(f"sqlite:///{path}") as client:
        client.add("shop:work", actors.Once())
