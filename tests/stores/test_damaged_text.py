"""The codec reports stored text that is not what it wrote, even if that is still JSON."""

import json
from dataclasses import dataclass

import pytest

from actors import DaysOfWeek, Every, OnDemand
from actors._codec.packing import DURABLE
from actors._codec.typed import load_result, rebuild_result

DEFINITION = {"code": "shop:ship", "options": {"timeout": 5}, "given": ["timeout"], "app": "shop"}


@dataclass
class Order:
    item: str


def ship(order: Order) -> Order:
    return order


@pytest.mark.parametrize(
    "stored",
    [
        *({key: DEFINITION[key] for key in DEFINITION if key != lost} for lost in DEFINITION),
        DEFINITION | {"given": "timeout"},
        DEFINITION | {"given": ["timeout", 1]},
        DEFINITION | {"app": ["shop"]},
    ],
    ids=str,
)
def test_a_damaged_definition_is_reported_and_written_back_as_it_was(stored):
    definition = DURABLE.unpack_definition(text := json.dumps(stored))
    assert "is damaged" in definition.problem
    assert DURABLE.pack_definition(definition) == text


@pytest.mark.parametrize("text", ["rubbish", "1", "[]", '[["a",1]]', '{"$":"dict"}'])
def test_data_that_is_not_a_dict_is_damaged(text):
    with pytest.raises(ValueError, match="data or state is damaged"):
        DURABLE.unpack(text)
    with pytest.raises(ValueError, match="data or state is damaged"):
        DURABLE.overlay(text, '{"a":1}')


@pytest.mark.parametrize(
    "text",
    [
        '{"$":"typed","value":{"order":1}}',
        '{"order":{"$":"typed","value":{"item":"tea"},"unset":5}}',
    ],
)
def test_data_with_a_damaged_mark_is_damaged(text):
    with pytest.raises(ValueError, match="data or state is damaged"):
        DURABLE.arguments(text, ship)


@pytest.mark.parametrize("text", ["rubbish", '{"$":"what"}', '{"$":"Decimal","value":"x"}'])
def test_an_unreadable_result_is_damaged(text):
    with pytest.raises(ValueError, match="result or message is damaged"):
        load_result(text)
    with pytest.raises(ValueError, match="result or message is damaged"):
        rebuild_result(text, ship)


@pytest.mark.parametrize(
    ("schedule", "field"),
    [
        (Every(1) | OnDemand(), "schedules"),
        (Every(1).only(DaysOfWeek("mon"), tz="UTC"), "schedule"),
        (Every(1).only(DaysOfWeek("mon"), tz="UTC"), "calendars"),
        (Every(1).only(DaysOfWeek("mon"), tz="UTC"), "inside"),
    ],
)
@pytest.mark.parametrize("bad", [{}, {"$": "tuple", "value": []}, {"$": "tuple", "value": [1]}])
def test_a_combined_schedule_with_a_damaged_part_is_unreadable(schedule, field, bad):
    stored = json.loads(DURABLE.pack_schedule(schedule))
    stored["value"][1][field] = bad
    assert str(DURABLE.unpack_schedule(json.dumps(stored))).startswith("unreadable")
