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


class _ProcessActor(Actor[None]):
    """Lives as long as its process. A run that finds no idle process starts a new one."""

    shutdown = EXIT_TIMEOUT

    def __init__(self, host: Host, process: TaskProcess) -> None:
        self._host = host
        self._process = process

    def started(self) -> None:
        self.spawn(self._live)

    async def _live(self) -> None:
        # After a restart of this actor, the process has already ended.
        if not self._process.ended.is_set():
            await self._process.live(Output(self._host, None))
        self.stop()

    async def stopping(self) -> None:
        self._process.close()
        await self._process.ended.wait()


class _PoolSupervisor(Supervisor):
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
        self._slots = trio.Semaphore(self.size)
        self.supervisor: Child[None] = Child("pool", _PoolSupervisor)
        self.is_used = False

    @contextlib.asynccontextmanager
    async def borrow(self, code: Code) -> AsyncIterator[TaskProcess]:
        # The limiter has not counted a job that was queued before its code had `process="pool"`.
        async with self._slots:
            process = self._take_idle(code) or self._start()
            try:
                yield process
            finally:
                if self._needs_replacing(process):
                    process.close()
                else:
                    self._idle.append(process)

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take_idle(self, code: Code) -> TaskProcess | None:
        """Take an idle process. Any that loaded an older version of the code is closed."""
        while self._idle:
            process = self._idle.pop()
            if process.is_usable and process.loaded.get(code.name, code.target) == code.target:
                return process
            process.close()
        return None

    def _start(self) -> TaskProcess:
        self.is_used, process = True, TaskProcess(self._host)
        factory = functools.partial(_ProcessActor, self._host, process)
        self.supervisor.adopt(Child(f"process-{next(self._numbers)}", factory, Restart.TRANSIENT))
        return process

    def _needs_replacing(self, process: TaskProcess) -> bool:
        """Whether the process is unusable, or past `max_runs` or `max_memory`."""
        max_runs, max_memory = self._settings.max_runs, self._settings.max_memory
        if process.reply is None or process.reply.is_exiting or process.runs == max_runs:
            return True
        if max_memory is None or (used := resident_bytes(process.pid)) <= max_memory:
            return False
        logger.info("replacing a process of the pool, which has grown to %d MB", used // 10**6)
        return True
