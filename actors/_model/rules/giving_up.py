"""The rules for a task that has failed for good: its suspension, and its `on_give_up`."""

from actors._model.enums import EventKind
from actors._model.row import Hold, Row
from actors._model.rules.add import add_quietly
from actors._model.rules.holds import place
from actors._model.rules.outbox import AlertKind, raise_alert
from actors._model.transaction import Transaction
from actors._schedules import Once
from actors._tasks.code import Code
from actors._tasks.definition import define_on_give_up
from actors._tasks.spec import Addition, random_suffix, unique_id


def suspend(
    tx: Transaction,
    row: Row,
    reason: str,
    error: BaseException | None,
    *,
    on_give_up_added: bool = False,
    by: str | None = None,
) -> None:
    if Hold.SUSPENDED not in row.holds and not row.spent:
        place(tx, row, Hold.SUSPENDED)
        tx.edit(row)._set(suspended_by=None if by == row.id else by)
        tx.tell(EventKind.SUSPENDED, row, error=error)
        raise_alert(tx, tx.edit(row), AlertKind.SUSPENDED, reason)
        if not on_give_up_added:
            add_on_give_up(tx, row, reason)


def add_on_give_up(tx: Transaction, row: Row, error: str) -> None:
    """Add the task's `on_give_up` as a one-shot."""
    if (code := row.definition.options.on_give_up) is not None:
        try:
            definition = define_on_give_up(code)
        except (TypeError, ValueError):  # its class is unusable here, so it waits as `missing`
            definition = define_on_give_up(Code(code.name))
        data = tx.node.packing.pack({"task_id": row.id, "error": error}, "data")
        task_id = unique_id(code.short_name, tx.draw(random_suffix))
        addition = Addition(task_id, definition, Once(), data, moves=True)
        addition.trace = row.extras.trace if row.one_shot else None
        add_quietly(tx, [addition])
