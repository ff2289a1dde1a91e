"""The folder `log_dir`, which has each run's whole output as a file."""

import contextlib
import functools
import logging
import os
import re
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote, unquote

import trio

from actors import Context, Scheduler, SchedulerClosed, StoreError
from actors._db.session import Session
from actors._service.problems import Problem, report_problems

MAX_NAME_LENGTH = 200
PRUNE_INTERVAL = timedelta(hours=1)

_FILE_NAME = re.compile(r"\d+T\d{6}Z\.([0-9a-f]+)\.(\d+)-(\d+)\.log")

logger = logging.getLogger("actors.service")


def log_file(root: Path, task_id: str, key: str, attempt: int) -> Path:
    """Return the path of a run's output.

    The task's id is percent-encoded, and continues in a subfolder if it is too long for one name.
    """
    parts = re.findall(f".{{1,{MAX_NAME_LENGTH}}}", quote(task_id, safe=""))
    folders = (re.sub(r"^\.", "%2E", part) for part in parts)
    return root.joinpath(*folders, f"{key.rpartition('@')[2]}-{attempt}.log")


class LogDir:
    """The plug-in that writes the files, and deletes those whose runs have left the history."""

    _runs_on_trio = True

    def __init__(self, root: Path) -> None:
        self._root = root
        self._problems: list[str] = []
        self._write_failed = trio.Event()

    async def __call__(
        self, scheduler: Scheduler, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        settings = scheduler._node.settings
        scheduler._node.host.write_log = self._write
        # `--once` opens in standby. It waits for the first pruning, or it might exit before that
        # ends.
        if not settings.standby:
            task_status.started()
        await self._prune(scheduler)
        task_status.started()
        with contextlib.suppress(SchedulerClosed):
            while True:
                with trio.move_on_after(min(settings.keep, PRUNE_INTERVAL).total_seconds()):
                    await self._write_failed.wait()
                    await report_problems(scheduler, self, self._problems)
                    await trio.sleep_forever()
                await report_problems(scheduler, self, self._problems)
                # A problem is reported until a whole interval has passed without a failed write.
                self._problems, self._write_failed = [], trio.Event()
                await self._prune(scheduler)

    async def _write(self, ctx: Context, text: str) -> None:
        file = log_file(self._root, ctx.task_id, ctx.key, ctx.attempt)
        try:
            # The write has its own limiter, so that tasks which use up trio's threads cannot hold
            # up a command's output.
            await trio.to_thread.run_sync(self._append, file, text, limiter=trio.CapacityLimiter(1))
        except OSError as error:
            message = f"the output of runs cannot be written here: {error.strerror}"
            logger.error("%s", problem := Problem(self._root, message))
            self._problems = [str(problem)]
            self._write_failed.set()
            raise

    def _append(self, file: Path, text: str) -> None:
        for folder in reversed(file.relative_to(self._root).parents):
            (self._root / folder).mkdir(0o700, parents=True, exist_ok=True)
        with open(file, "ab", opener=functools.partial(os.open, mode=0o600)) as log:
            log.write(text.encode())

    async def _prune(self, scheduler: Scheduler) -> None:
        cutoff = time.time() - scheduler._node.settings.keep.total_seconds()
        old = await trio.to_thread.run_sync(list, self._older_than(cutoff), abandon_on_cancel=True)
        with contextlib.suppress(StoreError):  # The next pruning makes up for this one.
            for folder, files in old:
                task_id = unquote("".join(folder.relative_to(self._root).parts))
                kept = await scheduler._read(functools.partial(_runs_of, task_id))
                gone = [folder / name for run, name in files.items() if run not in kept]
                await trio.to_thread.run_sync(_delete, folder, gone)

    def _older_than(self, cutoff: float) -> Iterator[tuple[Path, dict[tuple[int, ...], str]]]:
        """Yield each folder that has files older than `cutoff`, with their names by run."""
        for folder, _, names in os.walk(self._root):
            files: dict[tuple[int, ...], str] = {}
            for found in filter(None, map(_FILE_NAME.fullmatch, names)):
                with contextlib.suppress(OSError):
                    if Path(folder, found[0]).stat().st_mtime < cutoff:
                        files[int(found[1], 16), int(found[2]), int(found[3])] = found[0]
            if files and Path(folder) != self._root:
                yield Path(folder), files


def _runs_of(task_id: str, session: Session) -> set[tuple[int, ...]]:
    """Return `(added, number, attempt)` for each run that is under way or in the history."""
    select = "SELECT added, number, attempt FROM {} WHERE task_id = ?"
    sql = f"{select.format('actors_jobs')} UNION ALL {select.format('actors_attempts')}"
    return {tuple(row) for row in session.fetch(sql, task_id, task_id)}


def _delete(folder: Path, files: list[Path]) -> None:
    try:
        for file in files:
            file.unlink(missing_ok=True)
        if not any(folder.iterdir()):
            folder.rmdir()
    except OSError as error:
        logger.warning("cannot delete old output in %s: %s", folder, error.strerror)
