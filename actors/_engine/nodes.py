"""The table of nodes: their check-ins, and the runs of those that have stopped checking in."""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from actors._db.database import Database
from actors._db.session import Session
from actors._db.tables import NODES, NodeRow, Row
from actors._engine.runs import Lease
from actors._model.enums import NodeState
from actors._model.routing import Routing
from actors._model.times import SECOND

DEAD_SHOWN_FOR = 24 * 3600 * SECOND

_CHECK_IN_COLUMNS = ("last_seen", "expires_at", "lacks", "problems", "pool_size", "pool_in_use")


class _RunningJob(Row):
    task_id: str
    added: int
    number: int
    claim: int | None
    limits: str | None
    holder: str | None
    node: str | None


class _Survey(NamedTuple):
    lost: list[tuple[Lease, str]]  # The runs of dead nodes, each with its node's name.
    dead: list[NodeRow]
    next_expiry: int | None


def check_in(database: Database, node: NodeRow) -> None:
    def work(session: Session) -> None:
        session.begin()
        # A node that can no longer store its results must not keep its runs from the others.
        sql = (
            "SELECT format, (SELECT count(*) FROM actors_nodes WHERE identity = ?) FROM actors_meta"
        )
        [(found, known)] = session.fetch(sql, node.identity)
        database.check_format(found)
        if known:
            changes = (node.identity, *(getattr(node, name) for name in _CHECK_IN_COLUMNS))
            session.update(NODES, _CHECK_IN_COLUMNS, [changes])
        else:
            session.insert(NODES, [node])

    database.write(work)
    database.tidy()


def check_out(session: Session, identity: str) -> None:
    session.begin()
    session.delete(NODES, [(identity,)])


def survey(session: Session, now: int, vouched: Collection[str]) -> _Survey:
    """Find the dead nodes and their runs. The `vouched` nodes count as alive."""
    # The runs are read first: a node checks in before it claims, so each holder is then listed.
    held = session.rows(_RunningJob, "actors_jobs WHERE state = 'running'")
    others = [node for node in all_nodes(session) if node.identity not in vouched and not node.dead]
    alive = {node.identity: node.expires_at for node in others if node.expires_at > now}
    lost = [
        (Lease(job.task_id, job.added, job.number, job.claim or 0, job.limits), job.node or "")
        for job in held
        if job.holder not in alive and job.holder not in vouched
    ]
    dead = [node for node in others if node.identity not in alive]
    return _Survey(lost, dead, min(alive.values(), default=None))


def bury(session: Session, dead: Sequence[NodeRow], now: int) -> None:
    """Mark these nodes as dead once their runs are taken over, and delete long-dead nodes."""
    session.begin()
    session.update(NODES, ["dead"], [(node.identity, True) for node in dead])
    old = [node for node in all_nodes(session) if node.expires_at < now - DEAD_SHOWN_FOR]
    session.delete(NODES, [(node.identity,) for node in old])


def all_nodes(session: Session) -> list[NodeRow]:
    return session.select(NODES, "TRUE")


def state_of(node: NodeRow, now: int) -> NodeState:
    if node.dead or now >= node.expires_at:
        return NodeState.DEAD
    # A node checks in three times a lease, so past half of its lease it has missed a check-in.
    return NodeState.LATE if now - node.last_seen > node.expires_at - now else NodeState.ALIVE


def texts_in(stored: str | None) -> list[str]:
    """Decode a JSON list of strings.

    A damaged value gives an empty list, so that one node's row cannot stop the others.
    """
    try:
        return [str(each) for each in json.loads(stored or "[]")]
    except (TypeError, ValueError):
        return []


def routing_of(node: NodeRow) -> Routing:
    only = None if node.only_groups is None else set(texts_in(node.only_groups))
    return Routing(only, set(texts_in(node.except_groups)))
