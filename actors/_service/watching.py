"""Waiting for files to change."""

import contextlib
import logging
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from pathlib import Path

import attrs
import trio

POLL_INTERVAL = 2
"""Seconds between polls. Network drives, swapped symlinks and new folders announce no changes."""

SETTLE_TIME = 0.1
"""Seconds for which files must stay as they are, so that none is read half written."""

Stamps = dict[Path, tuple[int, ...]]

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_IGNORED_FOLDERS = ("__pycache__", "node_modules")

logger = logging.getLogger("actors.service")


@attrs.frozen
class Watched:
    """The Python files in some folders and in the packages below them, and some other files."""

    folders: frozenset[Path] = frozenset()
    files: frozenset[Path] = frozenset()

    def __add__(self, other: "Watched") -> "Watched":
        return Watched(self.folders | other.folders, self.files | other.files)

    def stamps(self) -> Stamps:
        """Return a fingerprint of each file, which differs after any change to it."""
        stamps: Stamps = {}
        for path in self._paths():
            with contextlib.suppress(OSError):
                stat = path.stat()
                stamps[path] = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return stamps

    def _paths(self) -> Iterator[Path]:
        yield from self.files
        seen = set()  # A link may lead back to a folder above it.
        for top in sorted(self.folders):
            for folder, below, files in os.walk(top, followlinks=True):
                if (real := os.path.realpath(folder)) in seen:
                    below.clear()
                    continue
                seen.add(real)
                below[:] = sorted(
                    n for n in below if n.isidentifier() and n not in _IGNORED_FOLDERS
                )
                yield from (Path(folder, name) for name in files if name.lower().endswith(".py"))

    def notices(self, stop: threading.Event) -> Iterator[object]:
        """Yield whenever the operating system announces a change, until `stop` is set."""
        import watchfiles

        # Watch folders and not files, since editors replace a file to save it.
        wanted = {*self.folders, *(file.parent for file in self._paths())}
        try:
            if folders := [folder for folder in wanted if folder.is_dir()]:
                yield from watchfiles.watch(
                    *folders,
                    watch_filter=lambda _, path: self._covers(Path(path)),
                    debounce=200,
                    recursive=False,
                    stop_event=stop,
                    raise_interrupt=False,
                )
        # For example, the limit on watches is reached, or a file's name is not UTF-8.
        except Exception as error:
            logger.warning(
                "cannot watch the files, so checking every %d s: %s", POLL_INTERVAL, error
            )

    def _covers(self, path: Path) -> bool:
        return path.suffix.lower() == ".py" or path in self.files


async def wait_for_change(watched: Watched, since: Stamps) -> None:
    """Wait until the files differ from `since`, and have then stopped changing."""
    before, now = since, await _wait_while_same(watched, since)
    while now != before:
        await trio.sleep(SETTLE_TIME)
        before, now = now, await trio.to_thread.run_sync(watched.stamps)


async def _wait_while_same(watched: Watched, since: Stamps) -> Stamps:
    noticed, stop = trio.Event(), threading.Event()
    token = trio.lowlevel.current_trio_token()

    def listen() -> None:
        for _ in watched.notices(stop):
            # The lambda looks the event up late, because the loop below replaces it.
            token.run_sync_soon(lambda: noticed.set())

    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.to_thread.run_sync, listen)
        try:
            while (now := await trio.to_thread.run_sync(watched.stamps)) == since:
                with trio.move_on_after(POLL_INTERVAL):
                    await noticed.wait()
                noticed = trio.Event()
        finally:
            stop.set()
    return now


class ApplicationModules:
    """The source for `--reload`, which has no tasks but watches the application's modules.

    It watches the folders on `sys.path`, because `sys.modules` lacks the modules that failed to
    import and those that only the pool's processes import.
    """

    def read(self, reading: object) -> None:
        return None

    def watched(self) -> Watched:
        paths = map(os.path.abspath, sys.path)
        return Watched(frozenset(Path(path) for path in paths if not path.startswith(_INSTALLED)))
