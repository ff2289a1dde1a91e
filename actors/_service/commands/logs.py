"""`actors logs`: what a task's run has printed, and goes on printing."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

import click

from actors import Client, RunRecord, Status
from actors._model.excerpt import Excerpt
from actors._service.commands.flags import key_flag, log_dir_flag, task_id_argument, with_client
from actors._service.commands.output import run_summary
from actors._service.config.file import Location
from actors._service.paths import path_from
from actors._service.text import one_line, stream

POLL_INTERVAL = 0.25
RUNS_PER_PAGE = 3


@click.command()
@task_id_argument
@click.option("-f", "--follow", is_flag=True, help="Follow this run and later ones, until Ctrl+C.")
@key_flag
@log_dir_flag
@with_client
def logs(client: Client, task_id: str, follow: bool, key: str | None, log_dir: str | None) -> None:
    """Print the output of a task's current or last run.

    Commands and tasks with process = true have one. Its start and its last 16 KB are kept. With
    --run and a log_dir, all of it is printed.
    """
    if follow and key is not None:
        raise click.UsageError("--run is for a run that has ended, so it does not go with --follow")
    if key is not None:
        _print_job(client, task_id, key.strip(), _log_dir(log_dir))
    elif follow:
        with contextlib.suppress(KeyboardInterrupt):
            Follower(client, task_id).follow()
    elif (text := client.output(task_id)) is not None:
        click.echo(stream(text), nl=not text.endswith("\n"))
    else:
        _remark(f"{task_id} has no output from its current or last run.")


def _log_dir(flag: str | None) -> Path | None:
    if flag:
        return path_from(Path(), flag)
    location = Location.of(click.get_current_context().params["config"])
    return path_from(location.base, folder) if (folder := location.setting("log_dir")) else None


def _print_job(client: Client, task_id: str, key: str, log_dir: Path | None) -> None:
    """Print each attempt at the job, oldest first."""
    from actors._service.log_dir import log_file  # That module loads trio, which is slow.

    if not (runs := client.history(task_id, None, key=key)[::-1]):
        raise click.ClickException(f"the history of {task_id} has no run with the key {key}")
    for run in runs:
        file = log_dir and log_file(log_dir, task_id, key, run.attempt)
        for piece in _whole_output(run.output or "", file):
            click.echo(stream(piece), nl=not piece.endswith("\n"))
        _remark(run_summary(run))


def _whole_output(kept: str, file: Path | None) -> Iterator[str]:
    """Yield the lines of the run's log file, or else the excerpt that the store has kept.

    The file is no use if it is on another machine, is another user's, or was cut short by a full
    disk.
    """
    if file and os.access(file, os.R_OK) and file.stat().st_size >= Excerpt.read(kept).end:
        with file.open(encoding="utf-8", errors="replace") as lines:
            yield from lines
    elif kept:
        yield kept


def _history(client: Client, task_id: str) -> Iterator[RunRecord]:
    yield from (page := client.history(task_id, RUNS_PER_PAGE))
    while page.next is not None:
        yield from (page := client.history(task_id, 100, cursor=page.next))


class Follower:
    """Prints a task's output as it comes, by polling the store."""

    def __init__(self, client: Client, task_id: str) -> None:
        self._client = client
        self._task_id = task_id
        self._newest: RunRecord | None = None  # The newest run that needs no more printing.
        # How many characters of each run have been printed, by key and attempt.
        self._seen: dict[tuple[str | None, int], int] = {}
        self._within_a_line = False

    def follow(self) -> None:
        """Print output until the task has finished for good."""
        last_two = self._client.history(self._task_id, 2)
        under_way = self._client._live_outputs(self._task_id)
        self._newest = next(iter(last_two[0 if under_way else 1 :]), None)
        while True:
            status = self._client.get(self._task_id).status
            self._print_new_output()
            if status in (Status.DONE, Status.FAILED):
                return
            time.sleep(POLL_INTERVAL)

    def _print_new_output(self) -> None:
        # With the reads in this order, a run that ends between them is seen twice rather than
        # missed.
        under_way = self._client._live_outputs(self._task_id)
        history = _history(self._client, self._task_id)
        ended = list(itertools.takewhile(lambda run: run != self._newest, history))
        for run in reversed(ended):
            which, self._newest = (run.key, run.attempt), run
            self._print(run.output, self._seen.pop(which, 0))
            under_way.pop(which, None)  # type: ignore[arg-type]
            self._end_line()
            _remark(run_summary(run))
        for which, text in under_way.items():
            self._seen[which] = self._print(text, self._seen.get(which, 0))

    def _print(self, text: str | None, seen: int) -> int:
        """Print what follows the first `seen` characters, and return the new count."""
        excerpt = Excerpt.read(text or "")
        if (new := excerpt.after(seen)).gap and not new.head:
            self._end_line()
        if shown := str(new):
            click.echo(stream(shown), nl=False)
            self._within_a_line = not shown.endswith("\n")
        return max(seen, excerpt.end)

    def _end_line(self) -> None:
        if self._within_a_line:
            click.echo()
            self._within_a_line = False


def _remark(message: str) -> None:
    click.echo(one_line(message), err=True)
