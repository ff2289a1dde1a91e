"""An `Addition` as text, for an undo that waits in the store and for a task's own process."""

import json

from actors._codec.definition import dump_definition, load_definition, with_local_code
from actors._codec.schedule import dump_schedule, load_schedule
from actors._tasks.policies import IfExists
from actors._tasks.spec import Addition


def dump_addition(addition: Addition) -> str:
    """The addition's data must already be packed as text."""
    return json.dumps(
        [
            addition.id,
            dump_definition(addition.definition),
            dump_schedule(addition.schedule),
            addition.data,
            addition.if_exists,
            addition.default_id,
            addition.moves,
            addition.headers,
            addition.actor,
        ]
    )


def load_addition(text: str, *, local: bool = True) -> Addition:
    """With `local`, import the code. Otherwise the definition has only the code's name."""
    task_id, stored, schedule, data, if_exists, default_id, moves, headers, actor = json.loads(text)
    definition = with_local_code(load_definition(stored)) if local else load_definition(stored)
    return Addition(
        task_id,
        definition,
        load_schedule(schedule),
        data,
        IfExists(if_exists),
        default_id,
        moves,
        headers=headers,
        actor=actor,
    )
