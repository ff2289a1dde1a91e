"""Telling the operator, by an alert and on the dashboard, what is wrong with a service."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from actors import Scheduler

_reported: WeakKeyDictionary[Scheduler, dict[object, Sequence[str]]] = WeakKeyDictionary()


async def report_problems(
    scheduler: Scheduler, plugin: object, texts: Sequence[str], *, mended: bool = False
) -> None:
    """Replace this plug-in's problems. A node has one list, which has those of all plug-ins.

    `mended` says that the worker before this one has had problems.
    """
    by_plugin = _reported.setdefault(scheduler, {})
    if mended or list(by_plugin.get(plugin, ())) != list(texts):
        by_plugin[plugin] = texts
        await scheduler._note_problems([text for each in by_plugin.values() for text in each])
