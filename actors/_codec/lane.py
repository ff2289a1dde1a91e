"""Lanes: sets of tasks that any one node treats alike.

The tasks of a lane have the same code, group and priority, and need the same names and options
to be loaded. So a node decides once for each lane whether and when to run it, and the SQL stores
pass over a whole lane by their index. How a lane is computed is part of the stored format.
"""

import functools
import hashlib
import json

from actors._codec.definition import dump_definition
from actors._codec.schedule import class_names
from actors._model.row import Row
from actors._tasks.definition import Definition


def lane_of(row: Row) -> int:
    return _lane(row.definition, class_names(row.schedule), row._token_group)


@functools.lru_cache(maxsize=1024)
def _lane(definition: Definition, schedule_classes: frozenset[str], token_group: str) -> int:
    try:
        options = json.loads(dump_definition(definition))["options"]
        needs = [sorted(options), options.get("retry", {}).get("on")]
    except (AttributeError, KeyError, TypeError, ValueError):  # it is damaged
        needs = []
    kind = [
        definition.code.name,
        definition.options.group,
        token_group,
        definition.options.priority,
    ]
    text = json.dumps([kind, needs, sorted(definition.given), sorted(schedule_classes)])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)
