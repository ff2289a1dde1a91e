"""Runs the tasks of `demo.tasks`, and prints what happens to them."""

import logging
import math
import os
import secrets
import signal
import sys
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import click
import trio

from actors import ActorsError, Clock, Scheduler, Status, open_scheduler
from demo.console import Console
from demo.tasks import Backup, Checkout, Extract, Heartbeat, Orders, Publish, Report, Upload, Users

if TYPE_CHECKING:
    from actors.web import Dashboard

CONCURRENCY = 2
GRACE = 10


async def run_demo(
    seconds: float, dashboard: "Dashboard | None" = None, clock: Clock | None = None
) -> None:
    console = Console(CONCURRENCY)
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with (
            open_scheduler(
                tasks=[
                    Heartbeat,
                    Report,
                    Upload,
                    Backup,
                    Extract,
                    Orders,
                    Users,
                    Publish,
                    Checkout,
                ],
                concurrency=CONCURRENCY,
                grace=GRACE,
                plugins=[dashboard] if dashboard else [],
                clock=clock,
            ) as scheduler,
            scheduler.events() as events,
            trio.open_nursery() as nursery,
        ):
            if dashboard:
                link = f"{dashboard.url}/#token={dashboard.token}"
                click.secho(f"The dashboard is at {link}\n", bold=True, fg="cyan")
            console.introduce(await scheduler.tasks())
            nursery.start_soon(stop_when_asked, scheduler, console, signals, seconds)
            async for event in events:  # it ends when the scheduler has shut down
                console.log(event)
                console.log_held(await scheduler.tasks(status=Status.QUEUED), event.at)
            nursery.cancel_scope.cancel()
        console.summarize(await scheduler.tasks())


async def stop_when_asked(
    scheduler: Scheduler, console: Console, signals: AsyncIterator[int], seconds: float
) -> None:
    with trio.move_on_after(seconds):
        await anext(signals)
    console.announce_stop(GRACE)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(scheduler.stop)
        await anext(signals)
        console.announce_cancel()
        await scheduler.stop(grace=0)


def above_zero(_context: click.Context, _option: click.Parameter, seconds: float) -> float:
    if not seconds > 0:  # unlike click.FloatRange, this refuses nan too
        raise click.BadParameter(f"must be above 0, not {seconds:g}")
    return seconds


def dashboard_on(port: int) -> "Dashboard":
    try:
        from actors.web import Dashboard
    except ModuleNotFoundError as error:  # it is an extra
        raise click.ClickException(str(error)) from None
    return Dashboard(port=port, token=secrets.token_urlsafe(12))  # run_demo shows it, as a link


@click.command()
@click.option("--seconds", default=math.inf, callback=above_zero, help="Stop after this long.")
@click.option("--web", is_flag=True, help="Serve the dashboard on loopback.")
@click.option("--port", default=8080, type=click.IntRange(0, 65535), help="Its port; 0 for any.")
def main(seconds: float, web: bool, port: int) -> None:
    """Watch tasks being scheduled, limited, chained, retried and shut down."""
    # The console shows the events, so the log need not repeat them.
    logging.getLogger("actors").addFilter(lambda record: not hasattr(record, "kind"))
    try:
        trio.run(run_demo, seconds, dashboard_on(port) if web else None)
    except* ActorsError as errors:
        raise click.ClickException(str(errors.exceptions[0])) from None
    except* BrokenPipeError:
        # The reader has left, as `head` does. Python would complain of that again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    main()
