"""The pool of warm processes: a supervisor, with an actor for each process."""

import contextlib
import functools
import itertools
from collections.abc import AsyncIterator

import trio

from actors._node.settings import Pool
from actors._resources import resident_bytes, usable_cores
from actors._run.host import Host, logger
from actors._run.output import Output
from actors._run.processes.process import EXIT_TIMEOUT, TaskProcess
from actors._tasks.code import Code
from actors.core import Actor, Child, Restart, Supervisor


class ProcessActor(Actor[None]):
    """It lasts as long as its process. The next run that finds none idle starts another."""

    shutdown = EXIT_TIMEOUT

    def __init__(self, host: Host, process: TaskProcess) -> None:
        self._host = host
        self._process = process

    def started(self) -> None:
        self.spawn(self._live)

    async def _live(self) -> None:
        if not self._process.ended.is_set():  # It has, if this actor has been restarted.
            await self._process.live(Output(self._host, None))
        self.stop()

    async def stopping(self) -> None:
        self._process.close()
        await self._process.ended.wait()


class PoolSupervisor(Supervisor):
    def __init__(self) -> None:
        super().__init__(max_restarts=None)

    async def stopping(self) -> None:
        await self.stop_children(self.mailbox.children.values(), together=True)


class WarmProcesses:
    """Lends the pool's processes to runs. The limiter keeps the node from claiming more."""

    def __init__(self, host: Host, settings: Pool) -> None:
        self._host = host
        self._settings = settings
        self._idle: list[TaskProcess] = []
        self._numbers = itertools.count(1)
        self.size = settings.size or usable_cores()
        self._places = trio.Semaphore(self.size)
        self.supervisor: Child[None] = Child("pool", PoolSupervisor)
        self.is_used = False

    @contextlib.asynccontextmanager
    async def borrow(self, code: Code) -> AsyncIterator[TaskProcess]:
        # A job that was queued before its code had the option has not been counted by the limiter.
        async with self._places:
            process = self._take_idle(code) or self._start()
            try:
                yield process
            finally:
                if self._is_worn(process):
                    process.close()
                else:
                    self._idle.append(process)

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take_idle(self, code: Code) -> TaskProcess | None:
        """One that has an earlier version of the code, from before a reload, is replaced."""
        while self._idle:
            process = self._idle.pop()
            if process.is_usable and process.loaded.get(code.name, code.target) == code.target:
                return process
            process.close()
        return None

    def _start(self) -> TaskProcess:
        self.is_used, process = True, TaskProcess(self._host)
        factory = functools.partial(ProcessActor, self._host, process)
        self.supervisor.adopt(Child(f"process-{next(self._numbers)}", factory, Restart.TRANSIENT))
        return process

    def _is_worn(self, process: TaskProcess) -> bool:
        max_runs, max_memory = self._settings.max_runs, self._settings.max_memory
        if process.reply is None or process.reply.is_spoilt or process.runs == max_runs:
            return True
        if max_memory is None or (used := resident_bytes(process.pid)) <= max_memory:
            return False
        logger.info("replacing a process of the pool, which has grown to %d MB", used // 10**6)
        return True
