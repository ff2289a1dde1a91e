"""Damaged text in a store is reported in the way that the codec documents, whatever the damage."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import actors
from actors._codec.packing import DURABLE
from actors._codec.schedule import Unreadable
from actors._codec.typed import dump_result, load_result, rebuild_result
from actors._tasks.code import code_of
from actors._tasks.definition import define
from actors._tasks.names import without_imports

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass
class Order:
    items: set[str]
    total: Decimal


def ship(order: Order, **others) -> Order:
    return order


def _seeds():
    berlin = NOW.astimezone(ZoneInfo("Europe/Berlin"))
    plain = {"$": (1.5, None, b"x", UUID(int=1)), "at": [NOW, berlin, date.min, timedelta(1)]}
    yield DURABLE.pack(plain, "state")
    order = Order({"tea"}, Decimal("4.5"))
    yield DURABLE.pack_data({"order": order}, code_of(ship))
    yield dump_result(order, ship)
    options = {
        "retry": actors.Retry(3, on=(OSError, actors.TaskFailed)),
        "limit": actors.Limit("api", 2, "5/m"),
        "on_give_up": "shop:alert",
        "timeout": 5,
    }
    for task in (ship, actors.Command("true", env={"A": "b"})):
        definition = define(code_of(task), options, schedule=True, data=False, imports=False)
        yield DURABLE.pack_definition(definition)
    yield from map(
        DURABLE.pack_schedule,
        [
            actors.Once(NOW) | actors.OnMail(5),
            actors.After("a", "b", within=5),
            actors.Every(5, spread=True, times=3).only(actors.Hours("9:00", "17:00", "UTC")),
            actors.Cron("0 9 * * *", "UTC").excluding(actors.Dates("2026-01-01")),
            actors.DailyAt("2:30", "UTC", spread=60).only(actors.DaysOfWeek("mon")),
        ],
    )


SEEDS = list(_seeds())


def check(data):
    text = data.decode(errors="replace")
    check_data(text)
    check_definition(text)
    without_imports(lambda: check_schedule(text))  # The text must not choose a module to run.


def check_data(text):
    for read in (
        DURABLE.unpack,
        lambda text: DURABLE.unpack(DURABLE.overlay(text, '{"order":1}')),
        lambda text: DURABLE.arguments(text, ship),
        load_result,
        lambda text: rebuild_result(text, ship),
    ):
        try:
            read(text)
            continue
        except (TypeError, ValueError) as error:
            message = str(error)
        assert "is damaged" in message or "annotation" in message, message


def check_definition(text):
    definition = DURABLE.unpack_definition(text)
    assert isinstance(definition.code.short_name, str)
    assert isinstance(definition.app, str | None)
    again = DURABLE.unpack_definition(DURABLE.pack_definition(definition))
    assert (again.problem is None) == (definition.problem is None)
    assert again.code == definition.code


def check_schedule(text):
    schedule = DURABLE.unpack_schedule(text)
    assert str(schedule)
    assert DURABLE.unpack_schedule(DURABLE.pack_schedule(schedule)) == schedule
    if type(schedule) is not Unreadable:
        found = schedule.next_after(NOW)
        assert found is None or found > NOW
