"""What a node does with an entry whose time has come."""

from actors._model.entries import entry_id, kind_of
from actors._model.needs import COUNT_PREFIX
from actors._model.rules.limits import Review
from actors._model.rules.outbox import OUTBOX, SendAgain
from actors._model.rules.overdue import DEADLINE, CheckDeadline
from actors._model.transaction import Step

_STEPS: dict[str, type[Step]] = {
    kind_of(COUNT_PREFIX): Review,
    kind_of(entry_id(OUTBOX)): SendAgain,
    kind_of(entry_id(DEADLINE)): CheckDeadline,
}

TimerStep = Review | SendAgain | CheckDeadline


def step_for(entry: str) -> Step:
    return _STEPS[kind_of(entry)](entry)
