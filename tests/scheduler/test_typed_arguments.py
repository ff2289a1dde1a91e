"""Arguments of an application's own types."""

import dataclasses
import sys
from decimal import Decimal
from pathlib import Path
from uuid import UUID, uuid4

import pytest
from asyncpg.pgproto.pgproto import UUID as AsyncpgUUID
from django.utils.safestring import SafeString

from actors import Once, OnDemand, Task, connect
from tests.scheduler import shop
from tests.scheduler.helpers import Lab
from tests.scheduler.shop import GIFT, LINE, Colour, Currency, Line, Point, Size, Stage

PLAIN_LINE = {"sku": "tea", "price": Decimal("4.50")}


class Keeper(Task):
    async def run(self, ctx):
        ctx.shared["notes"].append(self.data["value"])


@pytest.fixture
def durable_lab(tmp_path):
    return Lab(f"sqlite:///{tmp_path / 'tasks.db'}")


async def run(scheduler, task, **data):
    return await scheduler.wait(await scheduler.add(task, Once(), data=data))


async def test_values_are_rebuilt_by_their_annotations(lab):
    async with lab.open() as scheduler:
        assert (await run(scheduler, shop.take_all, **shop.EXAMPLES)).error is None
    [received] = lab.notes
    assert received == shop.EXAMPLES
    assert repr(received) == repr(shop.EXAMPLES)  # so the types are the same too


async def test_what_is_shown_is_plain_and_what_is_stored_names_no_class(durable_lab, tmp_path):
    async with durable_lab.open() as scheduler:
        record = await run(scheduler, shop.take_line_in_thread, line=LINE)
        assert (await scheduler.get(record.task_id)).data == {"line": PLAIN_LINE}
    assert durable_lab.notes == [(LINE, {"line": PLAIN_LINE})]
    assert b"Line" not in b"".join(file.read_bytes() for file in tmp_path.glob("tasks.db*"))


async def test_data_that_is_plain_arrives_so_whatever_the_annotation(lab):
    async with lab.open() as scheduler:
        await run(scheduler, shop.take_line, line=PLAIN_LINE, shelf='{"$":"typed"')
    assert lab.notes == [(PLAIN_LINE, '{"$":"typed"')]


@pytest.mark.parametrize("task", [shop.take_bare, Keeper])
async def test_without_an_annotation_a_subclass_comes_back_as_the_stored_type(durable_lab, task):
    key = uuid4()
    given = [Colour.RED, Size.LARGE, Currency.EURO, SafeString("<b>"), AsyncpgUUID(str(key))]
    async with durable_lab.open() as scheduler:
        await run(scheduler, task, value=[*given, Point(1, 2), {Colour.RED: 1}])
    [received] = durable_lab.notes
    assert received == ["red", 3, "EUR", "<b>", key, (1, 2), {"red": 1}]
    assert [type(each) for each in received] == [str, int, str, str, UUID, tuple, dict]


async def test_an_annotation_that_cannot_be_resolved_stops_only_what_needs_it(durable_lab):
    async with durable_lab.open() as scheduler:
        await run(scheduler, shop.take_line, line=LINE, shelf=Colour.RED)
        with pytest.raises(TypeError, match=r"data\['shelf'\].*'Shelf'.*TYPE_CHECKING"):
            await run(scheduler, shop.take_line, line=LINE, shelf=LINE)
    assert durable_lab.notes == [(LINE, "red")]


@pytest.mark.parametrize(
    ("task", "data", "message"),
    [
        (shop.take_bare, {"value": [LINE]}, r"data\['value'\]\[0\] is a Line, .* annotation"),
        (shop.take_bare, {"value": Stage.PAID}, r"data\['value'\] is a Stage"),
        (shop.take_bare, {"value": {1: 2}}, r"data\['value'\] has the key 1"),
        (Keeper, {"value": Path("a")}, r"data\['value'\] is a PosixPath"),
        (shop.take_any, {"value": {"a": LINE}}, r"\['a'\] .* this Line would come back as a dict"),
        (shop.take_line, {"line": GIFT}, "this GiftLine would come back as a Line"),
        (shop.take_line, {"line": Line(5, Decimal(1))}, r"data\['line'\]\.sku .* Expected `str`"),
        (shop.take_line, {"line": Line(object(), 1)}, r"data\['line'\]\['sku'\] is a object"),
        (shop.take_others, {"login": shop.Login(password="x")}, r"\['password'\] .* a secret"),
        (shop.take_others, {"session": shop.Session(token="x")}, r"\['token'\] .* changed"),
    ],
)
async def test_what_would_not_come_back_is_refused_at_once(durable_lab, task, data, message):
    async with durable_lab.open() as scheduler:
        with pytest.raises(TypeError, match=message):
            await scheduler.add(task, Once(), data=data)
        assert await scheduler.tasks() == []


@pytest.mark.skipif(sys.version_info < (3, 14), reason="it needs Python 3.14's lazy annotations")
async def test_annotations_that_python_defers_stay_unevaluated(memory_lab):
    async def restock(ctx, shelf: Shelf) -> Shelf:  # noqa: F821
        ctx.shared["notes"].append(shelf)

    async def plugin(scheduler: Shelf):  # noqa: F821
        pass

    async with memory_lab.open(plugins=[plugin]) as scheduler:
        await run(scheduler, restock, shelf="A1")
    assert memory_lab.notes == ["A1"]


async def test_a_class_without_equality_is_taken(durable_lab):
    async with durable_lab.open() as scheduler:
        assert (await run(scheduler, shop.take_others, note=shop.Note("hi"))).error is None


async def test_the_limits_hold_for_objects_too(durable_lab):
    endless = shop.Note("")
    endless.text = endless
    async with durable_lab.open() as scheduler:
        with pytest.raises(ValueError, match="holds itself"):
            await run(scheduler, shop.take_others, note=endless)
        with pytest.raises(ValueError, match="larger than 1 MiB"):
            await run(scheduler, shop.take_others, note=shop.Note("x" * 2**20))


async def test_a_client_that_adds_by_name_leaves_the_rebuilding_to_the_node(durable_lab):
    @dataclasses.dataclass
    class OldLine:
        sku: int
        price: Decimal

    with connect(durable_lab.store) as client:
        for task_id, task, data in [
            ("fits", "take_line", {"line": LINE, "shelf": Size.LARGE}),
            ("old", "take_line", {"line": OldLine(7, Decimal(1))}),
            ("bare", "take_bare", {"value": LINE}),
        ]:
            client.add(f"{shop.__name__}:{task}", OnDemand(), id=task_id, data=data)
    errors = {}
    async with durable_lab.open() as scheduler:
        for task_id in ("fits", "old", "bare"):
            await scheduler.run_now(task_id)
            errors[task_id] = (await scheduler.wait(task_id)).error
    assert durable_lab.notes == [(LINE, 3)]
    assert "data['line'].sku does not fit its annotation: Expected `str`" in errors["old"]
    assert "data['value'] was added as an object, but has no annotation" in errors["bare"]


async def test_in_memory_add_passes_any_object_as_it_is(memory_lab):
    async with memory_lab.open() as scheduler:
        await run(scheduler, shop.take_line, line=GIFT, shelf=memory_lab)
    [(line, shelf)] = memory_lab.notes
    assert line is GIFT
    assert shelf is memory_lab


@pytest.mark.real_time
async def test_they_reach_a_process_and_its_follow_ups(lab):
    async with lab.open() as scheduler:
        task = await scheduler.add(shop.pass_on, Once(), data={"line": LINE}, process=True)
        assert (await scheduler.wait(task)).output == f"{LINE}\n"
        await scheduler.wait("next")
    assert lab.notes == [(LINE, None)]
