"""Actors, mailboxes and supervisors on trio nurseries. It knows nothing of scheduling."""

from actors.core._actor import Actor, BatchActor, Child, Restart
from actors.core._mailbox import ActorStopped, Question
from actors.core._root import Root, supervise
from actors.core._supervisor import Strategy, Supervisor, TooManyRestarts

__all__ = [
    "Actor",
    "ActorStopped",
    "BatchActor",
    "Child",
    "Question",
    "Restart",
    "Root",
    "Strategy",
    "Supervisor",
    "TooManyRestarts",
    "supervise",
]
