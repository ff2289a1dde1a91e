"""The actors that run plug-ins."""

import functools
from typing import Any

import trio

from actors._node.node import Node
from actors._node.settings import Plugin
from actors._node.store import LAST_WRITES_TIMEOUT
from actors._node.subscribers import in_plugin
from actors._run.errors import own_error
from actors._run.on_trio import TrioExecutor
from actors._tasks.signatures import signature_of
from actors.core import Actor, Child, Question, Restart, Supervisor

LAST_EVENTS_TIMEOUT = 1
"""Seconds for plug-ins to read the last events."""


class _PluginActor(Actor[None]):
    def __init__(self, node: Node, plugin: Plugin, start: "_TaskStatus") -> None:
        self._node = node
        self._plugin: Any = plugin
        self._start = start

    def started(self) -> None:
        self.spawn(self._run)

    async def _run(self) -> None:
        await self._node.startup.declared.wait()
        in_plugin.set(True)
        host = self._node.host
        # The plug-ins that come with the library are a part of the tree, and written for trio.
        executor = TrioExecutor() if hasattr(self._plugin, "_runs_on_trio") else host.executor
        run = functools.partial(executor.call, None, self._plugin, host.scheduler())
        if "task_status" not in signature_of(self._plugin).parameters:
            self._start.started()
            await run()
        else:
            try:
                await run(task_status=self._start)
            except Exception as error:
                if self._start.done:
                    raise
                self._start.question.refuse(own_error(error))
            self._start.started()
        self.stop()


class _TaskStatus:
    """The `task_status` of a plug-in that takes one. The scheduler opens when all have started."""

    def __init__(self) -> None:
        self.question: Question[None] = Question(None)
        self.done = False

    def started(self, value: object = None) -> None:
        self.done = True
        self.question.answer()


class Plugins(Supervisor):
    """A plug-in that fails is started again, however often: it must not stop the scheduler."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._starts = [_TaskStatus() for _ in node.settings.plugins]
        children: dict[str, Child[None]] = {}
        for plugin, start in zip(node.settings.plugins, self._starts, strict=True):
            name = getattr(plugin, "__name__", type(plugin).__name__)
            name += f"-{len(children) + 1}" if name in children else ""
            factory = functools.partial(_PluginActor, node, plugin, start)
            children[name] = Child(name, factory, Restart.TRANSIENT)
        super().__init__(*children.values(), max_restarts=None, within=600, backoff=0.5)

    def started(self) -> None:
        super().started()
        if not self.mailbox.restarts:
            self.spawn(self._wait_until_all_started)

    async def _wait_until_all_started(self) -> None:
        try:
            for start in self._starts:
                await start.question.reply()
        except Exception as error:
            self._node.startup.plugins_started.refuse(error)
        self._node.startup.plugins_started.answer()

    async def stopping(self) -> None:
        """The tasks have stopped. Plug-ins hear how their last runs ended, and then stop too."""
        with trio.move_on_after(LAST_WRITES_TIMEOUT):
            await self._node.flush()
        self._node.subscribers.close()
        with trio.move_on_after(LAST_EVENTS_TIMEOUT):
            await self._node.subscribers.wait_for_plugins()
        await super().stopping()
