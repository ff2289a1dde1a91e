"""The rules that pass an ending on to the tasks that come after its task, all the way down."""

from datetime import datetime

from msgspec.structs import replace

from actors._model import entries
from actors._model.join import Absence, Firing, Join, join_entry, read_join
from actors._model.row import Hold, Link, Row
from actors._model.rules import rounds
from actors._model.rules.firing import (
    fire,
    followed_ids,
    follower_of,
    keep_inputs,
    keep_one_shot_inputs,
    release_inputs,
    skip,
)
from actors._model.transaction import Ending, Transaction
from actors._tasks.definition import with_followers
from actors._values import EARLIEST, FOREVER

SUCCEEDED = ""
MAX_HELD = 1000


def propagate(tx: Transaction) -> None:
    """Call it after each change. It loops, since a chain may be too long for recursion."""
    while tx.endings or tx.followed:
        endings, tx.endings = tx.endings, []
        for ending in endings:
            row = tx.drafts[ending.task_id]
            _pass_on(tx, row, ending)
            if ending.occurrence and not row.one_shot and (join := read_join(tx, row.extras.join)):
                release_inputs(tx, join, row, Firing(ending.due, ending.occurrence.matched))
            tx.followed[row.id] = None
        if not tx.endings:
            followed, tx.followed = tx.followed, {}
            for task_id in followed:
                _pass_on(tx, tx.drafts[task_id], None)
                _keep_or_release(tx, tx.drafts[task_id])


def absence_of(row: Row) -> str | None:
    if row.removed:
        return f"{row.id!r} was removed"
    return f"{row.id!r} was retired" if Hold.RETIRED in row.holds else None


def is_to_come(one_shot: Row) -> bool:
    own = (o for o in one_shot.own_occurrences if not (o.manual or o.superseded or o.ending))
    return one_shot.next_at is not None or one_shot.extras.waits or any(own)


def after_one_shots(tx: Transaction, join: Join, cause: str | None) -> None:
    """Fire or skip, now that one of the one-shots has ended."""
    firings = join.held if join.repeating else [Firing(tx.now)]
    if join.one_shots_allow:
        join.held = []
        for firing in firings:
            fire(tx, join, firing)
    elif cause is not None and not join.always:
        for firing in firings:
            skip(tx, join, firing.due, cause)


def _pass_on(tx: Transaction, row: Row, ending: Ending | None) -> None:
    """Without an `ending`, the task itself may have gone or come back."""
    if not row.extras.links:
        return
    links = list[Link]()
    news = [link for link in row.extras.links if ending or _state_of(row, link) != link.state]
    tx.prefetch(join_entry(link.join) for link in news)
    changed = {link.join for link in news}
    for link in row.extras.links:
        if link.join not in changed:
            links.append(link)
        elif join := read_join(tx, link.join):  # or its follower has gone
            links.append(
                (_tell_once if link.once else _tell_repeating)(tx, join, row, link, ending)
            )
            join.save(tx)
    row._set(links=tuple(links))


def _state_of(row: Row, link: Link) -> str | None:
    gone = absence_of(row)
    if not link.once:
        return gone or (f"{row.id!r} has no more runs" if row.spent else None)
    if gone:
        return gone if link.state is None else link.state
    return None if row.one_shot and is_to_come(row) else link.state


def _tell_once(tx: Transaction, join: Join, row: Row, link: Link, ending: Ending | None) -> Link:
    state = _state_of(row, link) if ending is None else ending.cause or SUCCEEDED
    join.pending += (state is None) - (link.state is None)
    join.failed += bool(state) - bool(link.state)
    join.cause = state or join.cause
    if state is None:  # its last result stays, for a firing that has not started
        return replace(link, state=None)
    result = None if ending is None else ending.result
    if result or link.has_input:
        _set_input(tx, join, join.input_entry(row.id, None), result, may_exist=link.has_input)
    after_one_shots(tx, join, state or None)
    return replace(link, state=state, has_input=bool(result))


def _tell_repeating(
    tx: Transaction, join: Join, row: Row, link: Link, ending: Ending | None
) -> Link:
    if ending is not None:
        _on_run(tx, join, ending)
        if ending.until is not None and ending.cause is not None and link.state is None:
            join.absent[row.id] = Absence(ending.due, ending.until, ending.cause)
            _try_open_rounds(tx, join)
        return link
    if (state := _state_of(row, link)) is None:
        join.absent.pop(row.id, None)
    else:
        join.absent[row.id] = Absence(EARLIEST, FOREVER, state)
        if not _try_open_rounds(tx, join) and absence_of(row) and not join.always:
            skip(tx, join, tx.now, state)  # or nothing would say why it has stopped
    return replace(link, state=state)


def _on_run(tx: Transaction, join: Join, ending: Ending) -> None:
    task_id, due, cause = ending.task_id, ending.due, ending.cause
    if ending.result or join.has_inputs:
        _set_input(tx, join, join.input_entry(task_id, due), ending.result, may_exist=True)
    if join.repeating == 1:
        _on_complete(tx, join, Firing(due), cause, first_skip=True)
        return
    rounds.note(tx, join, task_id, due, cause)
    if cause is not None and not join.always and rounds.first_skip(tx, join, due):
        skip(tx, join, due, cause)
    _try_round(tx, join, task_id, due)
    if len(join.open) > rounds.MAX_OPEN:
        rounds.close(tx, join, followed_ids(follower_of(tx, join)), join.open[0])


def _try_open_rounds(tx: Transaction, join: Join) -> bool:
    """Return whether any was complete."""
    completed = False
    for run in sorted(join.open, key=lambda run: run[1]):
        completed |= run in join.open and _try_round(tx, join, *run)
    return completed


def _try_round(tx: Transaction, join: Join, task_id: str, due: datetime) -> bool:
    if not rounds.may_be_complete(tx, join, due):
        return False
    ids = followed_ids(follower_of(tx, join))
    if (found := rounds.match(tx, join, ids, task_id, due)) is None:
        return False
    skips = found.cause is not None and not join.always
    first_skip = skips and rounds.first_skip(tx, join, found.firing.due)
    rounds.close_until(tx, join, ids, found.firing.due)
    _on_complete(tx, join, found.firing, found.cause, first_skip=first_skip)
    return True


def _on_complete(
    tx: Transaction, join: Join, firing: Firing, cause: str | None, *, first_skip: bool
) -> None:
    if cause is not None and not join.always:
        if first_skip:
            skip(tx, join, firing.due, cause)
    elif join.one_shots_allow:
        fire(tx, join, firing)
    elif row := follower_of(tx, join):
        join.held.append(firing)
        keep_inputs(tx, join, row, firing)
        if join.failed and not join.always:
            skip(tx, join, firing.due, join.cause or "")
        if len(join.held) > MAX_HELD:
            release_inputs(tx, join, row, oldest := join.held.pop(0))
            if not join.failed:
                skip(tx, join, oldest.due, f"{MAX_HELD} later ones wait for a one-shot")


def _set_input(
    tx: Transaction, join: Join, entry: str, result: str | None, *, may_exist: bool
) -> None:
    exists = may_exist and entries.text_of(tx, entry) is not None
    if result is not None:
        join.has_inputs = True
        entries.put(tx, entry, result, lasting=not join.done)
    elif exists:
        entries.delete(tx, entry)


def _keep_or_release(tx: Transaction, row: Row) -> None:
    """A finished task stays for its followers and its letters, and its join for as long as it."""
    has_letters = row.extras.mail is not None and row.spent
    needed = has_letters or any(link.lasting for link in row.extras.links)
    row.definition = with_followers(row.definition, needed)
    if row.extras.once and (join := read_join(tx, row.extras.join)):
        done = row.spent and not row.definition.lasting
        if done != join.done:
            join.done = done
            keep_one_shot_inputs(tx, join, row, lasting=not done)
            join.save(tx)
