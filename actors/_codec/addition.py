"""An addition as text, for an undo that waits in the store and for a task's own process."""

import json

from actors._codec.definition import dump_definition, load_definition, with_local_code
from actors._codec.schedule import dump_schedule, load_schedule
from actors._tasks.policies import IfExists
from actors._tasks.spec import Addition


def dump_addition(each: Addition) -> str:
    """Its data has to be packed for a durable store."""
    texts = each.id, dump_definition(each.definition), dump_schedule(each.schedule), each.data
    return json.dumps(
        [*texts, each.if_exists, each.default_id, each.moves, each.headers, each.actor]
    )


def load_addition(text: str, *, local: bool = True) -> Addition:
    """Unless it is `local`, its code is only a name."""
    task_id, stored, schedule, data, if_exists, default_id, moves, headers, actor = json.loads(text)
    definition = with_local_code(load_definition(stored)) if local else load_definition(stored)
    what = task_id, definition, load_schedule(schedule), data
    return Addition(*what, IfExists(if_exists), default_id, moves, headers=headers, actor=actor)
