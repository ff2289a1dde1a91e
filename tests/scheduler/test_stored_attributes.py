"""Stored attributes, also when a release changes them."""

import uuid

import attrs
import pytest

from actors import Every, Task, TaskFailed, UnknownTask, stored
from tests.scheduler.addressed import Cart, Item, call
from tests.scheduler.helpers import Boom


class Counter(Task):
    count: int = stored(default=0)

    def run(self, ctx):
        self.count += 1
        if ctx.scheduled_for.second == 20:
            raise Boom


async def test_any_task_saves_its_stored_attributes_with_each_success(lab):
    async with lab.open() as scheduler:
        await scheduler.add(Counter, Every(10))
        await lab.event("succeeded", count=2)
        assert (await scheduler.get("Counter")).state == {"count": 2}
        assert lab.now == 30


class Cache(Task):
    entries: dict[str, int] = stored(factory=dict)
    hits: int = stored(default=0)

    async def use(self, name) -> list[str]:
        before = list(self.entries)
        self.entries[name] = self.entries.pop(name, 0)
        return before

    async def expire(self):
        del self.entries


async def test_a_new_order_is_saved_and_del_leaves_no_row_if_the_rest_are_defaults(lab):
    async with lab.open() as scheduler:
        seen = [await call(scheduler, Cache.at(1).use, name) for name in "abaa"]
        assert seen[2:] == [["a", "b"], ["b", "a"]]
        await call(scheduler, Cache.at(1).expire)
        with pytest.raises(UnknownTask):
            await scheduler.get("Cache/1")


async def test_a_class_works_without_a_scheduler():
    cart = Cart()
    assert [await cart.add(Item("tea")), await Cart().add(Item("jam"))] == [1, 1]
    assert cart.items == [Item("tea")]


@attrs.frozen
class Named:
    name: str


class Released(Task):
    """`earlier` stands for an earlier release, which has stored other values."""

    items: list[Named] = stored(factory=list)
    count: int = stored(default=7)
    token: uuid.UUID = stored(factory=uuid.uuid4)

    async def earlier(self, ctx, state):
        ctx.state = state

    async def read(self, name):
        return repr(getattr(self, name))

    async def grow(self):
        self.items.append(Named("new"))

    async def convert(self, ctx):
        ctx.state["count"] = int(ctx.state["count"])
        self.count += 1

    async def spoil(self, value):
        self.count = value


async def state_of(scheduler):
    return (await scheduler.get("Released/1")).state


async def test_a_new_attribute_gets_its_default_and_a_removed_one_stays(lab):
    async with lab.open() as scheduler:
        await call(scheduler, Released.at(1).earlier, {"gone": [1], "items": []})
        assert await call(scheduler, Released.at(1).read, "count") == "7"
        await call(scheduler, Released.at(1).grow)
        assert (await state_of(scheduler))["gone"] == [1]


async def test_a_default_that_differs_each_time_is_saved_once_it_is_read(lab):
    async with lab.open() as scheduler:
        first, second = [await call(scheduler, Released.at(1).read, "token") for _ in range(2)]
    assert first == second


async def test_a_value_that_no_longer_fits_fails_its_calls_until_it_is_converted(lab):
    async with lab.open() as scheduler:
        await call(scheduler, Released.at(1).earlier, {"count": "41"})
        with pytest.raises(TaskFailed, match=r"stored Released.count does not fit .* convert"):
            await call(scheduler, Released.at(1).read, "count")
        await call(scheduler, Released.at(1).grow)
        await call(scheduler, Released.at(1).convert)
        assert (await state_of(scheduler))["count"] == 42


async def test_a_field_that_has_been_removed_is_not_dropped_in_silence(lab):
    items = [{"name": "tea", "price": 3}]
    async with lab.open() as scheduler:
        await call(scheduler, Released.at(1).earlier, {"items": items})
        assert await call(scheduler, Released.at(1).read, "items") == "[Named(name='tea')]"
        with pytest.raises(TaskFailed, match=r"would lose the stored Released.items\[0\].*price"):
            await call(scheduler, Released.at(1).grow)
        assert (await state_of(scheduler))["items"] == items


async def test_a_value_that_would_not_come_back_fails_its_call(lab):
    async with lab.open() as scheduler:
        with pytest.raises(TaskFailed, match=r"Released.count does not fit its annotation"):
            await call(scheduler, Released.at(1).spoil, "seven")
        assert await call(scheduler, Released.at(1).read, "count") == "7"


class Overwriting(Cart):
    def __init__(self):
        self.items = []
        self.items.append(Item("gift"))


class Shadowing(Cart):
    data: int = stored(default=0)


async def test_what_would_overwrite_a_stored_attribute_is_refused(lab):
    async with lab.open() as scheduler:
        with pytest.raises(TaskFailed, match=r"__init__ would overwrite the stored self\.items"):
            await call(scheduler, Overwriting.at(1).contents)
        with pytest.raises(TypeError, match=r"Shadowing\.data cannot be stored"):
            await scheduler.submit(Shadowing.at(1).contents)
    with pytest.raises(TypeError, match="one of default and factory"):
        stored()
