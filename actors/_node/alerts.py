"""The actor that sends alerts. It takes no token, so a target that is down delays no task."""

import functools
import os
from datetime import timedelta

import trio
from msgspec.structs import replace

from actors._db.tables import AlertRow
from actors._engine import outbox
from actors._errors import StoreError
from actors._model.times import NEVER, SECOND, micros, moment
from actors._node.messages import Dispatch
from actors._node.node import Node
from actors._run.alert_targets import Target
from actors._run.host import logger
from actors._run.secrets import Masker, secrets_in
from actors.core import Actor

FIRST_PAUSE, MAX_PAUSE = 2, 300
"""Seconds for which a target rests after a failure. Each further one doubles that."""

LAST_ALERTS_TIMEOUT = 10
"""Seconds at shutdown. What has not been sent by then stays in the store."""


class _Line:
    """What the actor knows of one target."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.is_sending = False
        self.failures = self.rests_until = 0
        self.unstored = trio.Lock()  # Keeps the alerts that are not in the store in their order.

    @property
    def pause(self) -> int:
        return min(FIRST_PAUSE << min(self.failures - 1, 10), MAX_PAUSE)


class Alerts(Actor[Dispatch | AlertRow]):
    """Each target has its own pace. An alert that comes as a message is sent without the store."""

    shutdown = LAST_ALERTS_TIMEOUT

    def __init__(self, node: Node) -> None:
        self._node = node
        self._lines = list(map(_Line, node.settings.alerts))
        self._deliveries: list[tuple[AlertRow, outbox.Marks]] = []  # The store has yet to hear.
        self._sleep = trio.CancelScope()
        self._is_stopping = False
        self._finished = trio.Event()

    def started(self) -> None:
        self.spawn(self._keep_dispatching)

    def receive(self, message: Dispatch | AlertRow) -> None:
        if isinstance(message, Dispatch):
            self._sleep.cancel()
        else:
            for line in self._lines:
                self.spawn(self._send_unstored, line, message)

    async def stopping(self) -> None:
        with trio.move_on_after(LAST_ALERTS_TIMEOUT / 2):
            if not self._node.store_status.fault:
                await self._node.flush()
        self._is_stopping = True
        self._sleep.cancel()
        await self._finished.wait()
        for line in self._lines:
            if not line.failures:
                async with line.unstored:
                    pass

    def _now(self) -> int:
        return micros(self._node.clock.now())

    async def _keep_dispatching(self) -> None:
        while True:
            self._sleep, hurries = trio.CancelScope(), self._is_stopping
            again_at = await self._dispatch(hurries=hurries)
            at_work = self._sleep.cancel_called or any(line.is_sending for line in self._lines)
            if hurries and not at_work and again_at > self._now():
                self._finished.set()
                return
            with self._sleep:
                await trio.lowlevel.checkpoint()
                if again_at == NEVER:
                    await trio.sleep_forever()
                await self._node.clock.sleep_until(moment(again_at))

    async def _dispatch(self, *, hurries: bool) -> int:
        """Tell the store what has been sent, and start what is next. Return when to do it again."""
        node, now, deliveries = self._node, self._now(), list(self._deliveries)
        idle = {
            line.target.marks: line
            for line in self._lines
            if not line.is_sending and line.rests_until <= now
        }
        request = outbox.Request(
            node.membership.identity,
            [line.target.marks for line in self._lines],
            idle,
            any(line.is_sending for line in self._lines),
            deliveries,
            hurries,
        )
        work = functools.partial(outbox.dispatch, request=request, clock=self._now)
        try:
            batches, again_at = await node.threads.read(node.store.database.write, work)
        except StoreError as error:
            logger.debug("the alerts wait for the store: %s", error)
            return self._now() + FIRST_PAUSE * SECOND
        del self._deliveries[: len(deliveries)]
        for marks, batch in batches.items():
            idle[marks].is_sending = True
            self.spawn(self._send_batch, idle[marks], batch)
        return min(
            [again_at, *(each.rests_until for each in self._lines if each.rests_until > now)]
        )

    async def _send_batch(self, line: _Line, batch: list[AlertRow]) -> None:
        for alert in batch:
            if not await self._send(line, alert):
                line.rests_until = self._now() + line.pause * SECOND
                break
            self._deliveries.append((alert, line.target.marks))
            self._sleep.cancel()
        line.is_sending = False
        self._sleep.cancel()

    async def _send_unstored(self, line: _Line, alert: AlertRow) -> None:
        clock = self._node.clock
        async with line.unstored:
            while self._now() < alert.raised_at + outbox.GIVE_UP_AFTER:
                if await self._send(line, alert):
                    return
                await clock.sleep_until(clock.now() + timedelta(seconds=line.pause))

    async def _send(self, line: _Line, alert: AlertRow) -> bool:
        shown = replace(alert, reason=self._masked(alert.reason), output=self._masked(alert.output))
        sent = await self._node.threads.in_thread(line.target.send, shown)
        line.failures = 0 if sent else line.failures + 1
        if not sent:
            logger.warning("an alert of %r could not be sent to %r", alert.task_id, line.target)
        return sent

    def _masked(self, text: str | None) -> str | None:
        """An error's message may quote a secret, as the output of a command may."""
        masker = Masker()
        masker.add([*self._node.host.secrets, *secrets_in(os.environ)])
        return text and masker.feed(text, last=True)
