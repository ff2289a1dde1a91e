"""`actors logs`: what a task's run has printed, and goes on printing."""

import contextlib
import itertools
import time
from collections.abc import Iterator

import click

from actors import Client, RunRecord, Status
from actors._model.excerpt import Excerpt
from actors._service.commands.client import with_client
from actors._service.commands.flags import task_id_argument
from actors._service.output.runs import run_summary
from actors._service.output.text import one_line, stream

POLL_INTERVAL = 0.25
RUNS_PER_PAGE = 3


@click.command()
@task_id_argument
@click.option("-f", "--follow", is_flag=True, help="Follow this run and later ones, until Ctrl+C.")
@with_client
def logs(client: Client, task_id: str, follow: bool) -> None:
    """Print the output of a task's current or last run.

    Commands and tasks with process = true have one. Its last 16 KB are kept.
    """
    if follow:
        with contextlib.suppress(KeyboardInterrupt):
            Follower(client, task_id).follow()
    elif (text := client.output(task_id)) is not None:
        click.echo(stream(text), nl=not text.endswith("\n"))
    else:
        _remark(f"{task_id} has no output from its current or last run.")


class Follower:
    def __init__(self, client: Client, task_id: str) -> None:
        self._client = client
        self._task_id = task_id
        self._newest: RunRecord | None = None  # the newest run that needs no more printing
        self._seen: dict[tuple[str | None, int], int] = {}  # characters, by key and attempt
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
        # In this order, a run that ends between the two reads is in both, and not in neither.
        under_way = self._client._live_outputs(self._task_id)
        ended = list(itertools.takewhile(lambda run: run != self._newest, self._history()))
        for run in reversed(ended):
            which, self._newest = (run.key, run.attempt), run
            self._print(run.output, self._seen.pop(which, 0))
            under_way.pop(which, None)  # type: ignore[arg-type]
            self._end_line()
            _remark(run_summary(run))
        for which, text in under_way.items():
            self._seen[which] = self._print(text, self._seen.get(which, 0))

    def _history(self) -> Iterator[RunRecord]:
        yield from (page := self._client.history(self._task_id, RUNS_PER_PAGE))
        while page.next is not None:
            yield from (page := self._client.history(self._task_id, 100, cursor=page.next))

    def _print(self, text: str | None, seen: int) -> int:
        """Return how much has been seen now."""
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
