"""The actor that fans events out."""

import trio

from actors._engine.history import as_record
from actors._model.enums import EventKind
from actors._model.failure import describe
from actors._model.reports import Event
from actors._node.messages import Flush, News
from actors._node.node import Node
from actors._node.subscribers import LEVELS
from actors._run.errors import is_interrupt
from actors._run.host import logger
from actors.core import Actor


class Events(Actor[News | Flush]):
    def __init__(self, node: Node) -> None:
        self._node = node

    def receive(self, message: News | Flush) -> None:
        if isinstance(message, Flush):
            return
        subscribers = self._node.subscribers
        given_up = {id(each.error) for each in message.events if each.kind is EventKind.GAVE_UP}
        for event in message.events:
            if logger.isEnabledFor(LEVELS[event.kind]):
                # Each traceback is logged once. Error trackers read only the records at ERROR.
                last = EventKind.GAVE_UP if id(event.error) in given_up else EventKind.FAILED
                _log(event, event.error if event.kind is last else None)
            self._publish(event)
        # After the events, so that whoever waited for a run finds its events delivered.
        for run in message.last_runs:
            if (endings := subscribers.handles.get(run.task_id)) is not None:
                endings[run.added, run.number] = run
            for watch in subscribers.watches.get(run.task_id, ()):
                watch.record = watch.record or as_record(run)
        for task_id, version in message.changed.items():
            for watch in subscribers.watches.get(task_id, ()):
                watch.notify(version)

    async def stopping(self) -> None:
        while self.mailbox.waiting:
            await trio.lowlevel.checkpoint()

    def _publish(self, event: Event) -> None:
        subscribers = self._node.subscribers
        for stream in subscribers.streams:
            stream._put(event)
        for listener in subscribers.listeners.copy():
            try:
                self._node.host.executor.call_plain(listener, event)
            except BaseException as error:
                if is_interrupt(error):
                    self._node.shutdown.interrupt()
                else:
                    logger.exception("on_event failed on %s of %r", event.kind, event.task_id)


def _log(event: Event, traced: BaseException | None) -> None:
    details = [
        f"attempt {event.attempt}" if event.attempt and event.attempt > 1 else "",
        "" if event.delay is None else f"next attempt in {event.delay:.3g} s",
        # `repr` escapes control characters.
        "" if event.error is None else repr(describe(event.error))[1:-1],
    ]
    logger.log(
        LEVELS[event.kind],
        "%s %s%s",
        event.task_id,
        event.kind.value,
        "".join(f", {detail}" for detail in details if detail),
        exc_info=traced,
        extra={"task_id": event.task_id, "kind": event.kind.value, "attempt": event.attempt},
    )
