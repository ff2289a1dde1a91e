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
"""Seconds before a target is tried again after a failure. Each further failure doubles that."""

LAST_ALERTS_TIMEOUT = 10
"""Seconds for sending alerts at shutdown. Any that are left stay in the store."""


class _TargetState:
    """What the actor knows of one target."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.is_sending = False
        self.failures = self.retry_at = 0
        self.unstored = trio.Lock()  # Keeps the alerts that are not in the store in their order.

    @property
    def pause(self) -> int:
        return min(FIRST_PAUSE << min(self.failures - 1, 10), MAX_PAUSE)


class Alerts(Actor[Dispatch | AlertRow]):
    """Sends the store's alerts to each target, at that target's own pace.

    An `AlertRow` that arrives as a message is sent directly, since it reports on the store itself.
    """

    shutdown = LAST_ALERTS_TIMEOUT

    def __init__(self, node: Node) -> None:
        self._node = node
        self._targets = list(map(_TargetState, node.settings.alerts))
        # Deliveries that are not yet recorded in the store.
        self._deliveries: list[tuple[AlertRow, outbox.Marks]] = []
        self._sleep = trio.CancelScope()
        self._is_stopping = False
        self._finished = trio.Event()

    def started(self) -> None:
        self.spawn(self._keep_dispatching)

    def receive(self, message: Dispatch | AlertRow) -> None:
        if isinstance(message, Dispatch):
            self._sleep.cancel()
        else:
            for state in self._targets:
                self.spawn(self._send_unstored, state, message)

    async def stopping(self) -> None:
        with trio.move_on_after(LAST_ALERTS_TIMEOUT / 2):
            if not self._node.store_status.fault:
                await self._node.flush()
        self._is_stopping = True
        self._sleep.cancel()
        await self._finished.wait()
        for state in self._targets:
            if not state.failures:
                async with state.unstored:
                    pass

    def _now(self) -> int:
        return micros(self._node.clock.now())

    async def _keep_dispatching(self) -> None:
        while True:
            self._sleep, is_stopping = trio.CancelScope(), self._is_stopping
            again_at = await self._dispatch(is_stopping=is_stopping)
            is_busy = self._sleep.cancel_called or any(state.is_sending for state in self._targets)
            if is_stopping and not is_busy and again_at > self._now():
                self._finished.set()
                return
            with self._sleep:
                await trio.lowlevel.checkpoint()
                if again_at == NEVER:
                    await trio.sleep_forever()
                await self._node.clock.sleep_until(moment(again_at))

    async def _dispatch(self, *, is_stopping: bool) -> int:
        """Record deliveries in the store, and start sending more. Return when to do it again."""
        node, now, deliveries = self._node, self._now(), list(self._deliveries)
        idle = {
            state.target.marks: state
            for state in self._targets
            if not state.is_sending and state.retry_at <= now
        }
        request = outbox.Request(
            node.membership.identity,
            [state.target.marks for state in self._targets],
            idle,
            any(state.is_sending for state in self._targets),
            deliveries,
            is_stopping,
        )
        work = functools.partial(outbox.dispatch, request=request, clock=self._now)
        try:
            batches, again_at = await node.threads.call(node.store.database.write, work)
        except StoreError as error:
            logger.debug("the alerts wait for the store: %s", error)
            return self._now() + FIRST_PAUSE * SECOND
        del self._deliveries[: len(deliveries)]
        for marks, batch in batches.items():
            idle[marks].is_sending = True
            self.spawn(self._send_batch, idle[marks], batch)
        return min([again_at, *(each.retry_at for each in self._targets if each.retry_at > now)])

    async def _send_batch(self, state: _TargetState, batch: list[AlertRow]) -> None:
        for alert in batch:
            if not await self._send(state, alert):
                state.retry_at = self._now() + state.pause * SECOND
                break
            self._deliveries.append((alert, state.target.marks))
            self._sleep.cancel()
        state.is_sending = False
        self._sleep.cancel()

    async def _send_unstored(self, state: _TargetState, alert: AlertRow) -> None:
        clock = self._node.clock
        async with state.unstored:
            while self._now() < alert.raised_at + outbox.GIVE_UP_AFTER:
                if await self._send(state, alert):
                    return
                await clock.sleep_until(clock.now() + timedelta(seconds=state.pause))

    async def _send(self, state: _TargetState, alert: AlertRow) -> bool:
        shown = replace(alert, reason=self._masked(alert.reason), output=self._masked(alert.output))
        sent = await self._node.threads.in_thread(state.target.send, shown)
        state.failures = 0 if sent else state.failures + 1
        if not sent:
            logger.warning("an alert of %r could not be sent to %r", alert.task_id, state.target)
        return sent

    def _masked(self, text: str | None) -> str | None:
        """Hide secrets, which an error's message or a command's output may quote."""
        masker = Masker()
        masker.add([*self._node.host.secrets, *secrets_in(os.environ)])
        return text and masker.feed(text, last=True)
