"""What a durable store asks of a task."""

from collections.abc import Mapping
from typing import Any

from actors._codec.definition import check_names
from actors._codec.schedule import SIMPLE, dump_new_schedule, dump_schedule, load_schedule
from actors._codec.values import Json
from actors._schedules import Schedule
from actors._tasks.definition import Definition
from actors._tasks.packing import Packed, Packing

_json = Json()


class DurablePacking(Packing):
    """Values stay JSON text until a run needs them, so a claim or a finish never parses them."""

    def pack(self, values: Mapping[str, Any], what: str) -> Packed:
        return _json.dump(dict(values), what) if values else None

    def unpack(self, packed: Packed) -> dict[str, Any]:
        try:
            return {} if packed is None else dict(_json.load(packed))
        except Exception as error:
            raise ValueError(f"the task's stored data or state is damaged: {error!r}") from error

    def check(self, definition: Definition | None, schedule: Schedule) -> None:
        if definition is not None:
            check_names(definition)
        if type(schedule) in SIMPLE:
            return
        text = dump_new_schedule(schedule)
        try:
            if not self.same(rebuilt := load_schedule(text), schedule):
                raise ValueError(f"they make {rebuilt!r}")
        except Exception as error:
            raise TypeError(f"{schedule!r} cannot be rebuilt from its fields: {error}") from error

    def same(self, one: Schedule, other: Schedule) -> bool:
        return one == other or dump_schedule(one) == dump_schedule(other)
