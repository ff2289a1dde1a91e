"""What a store in memory, and a durable one, ask of a task."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, cast

from actors._codec.definition import check_names, dump_definition, dump_options, load_definition
from actors._codec.schedule import (
    SIMPLE,
    dump_new_schedule,
    dump_schedule,
    load_schedule,
    read_schedule,
)
from actors._codec.typed import MARK, dump_data, merge_data, rebuild_arguments
from actors._codec.values import Json
from actors._schedules import After, Schedule
from actors._tasks.code import ANY_CODE, Code
from actors._tasks.definition import Definition
from actors._tasks.packing import Packed, Packing

_json = Json()


def has_typed_values(packed: Packed) -> bool:
    return type(packed) is str and MARK in packed


class MemoryPacking(Packing):
    """Values stay the objects that they are. It also holds what `DurablePacking` has packed."""

    is_in_memory = True

    def pack(self, values: Mapping[str, Any], what: str) -> Packed:
        # Keys, then values: a third of the memory of a small dict.
        return (*values, *values.values()) or None

    def pack_data(self, data: Mapping[str, Any], code: Code) -> Packed:
        return (*data, *data.values()) or None

    def unpack(self, packed: Packed) -> dict[str, Any]:
        if packed is None:
            return {}
        if type(packed) is str:
            return DURABLE.unpack(packed)
        return dict(zip(packed, packed[len(packed) // 2 :]))  # noqa: B905  # a keyword is slow

    def arguments(
        self,
        data: Packed,
        function: Callable[..., object],
        unpacked: Mapping[str, Any] | None = None,
    ) -> Mapping[str, Any]:
        if type(data) is str:
            return DURABLE.arguments(data, function, unpacked)
        return self.unpack(data) if unpacked is None else unpacked

    def overlay(self, packed: Packed, over: Packed, without: Collection[str] = ()) -> Packed:
        if type(packed) is str:
            return DURABLE.overlay(packed, DURABLE.pack_data(self.unpack(over), ANY_CODE), without)
        kept = {name: value for name, value in self.unpack(packed).items() if name not in without}
        return self.pack(kept | self.unpack(over), "data")

    def check(self, definition: Definition | None, schedule: Schedule) -> None:
        pass

    def same(self, one: Schedule, other: Schedule) -> bool:
        return one == other

    def same_option(self, one: Definition, other: Definition, name: str) -> bool:
        return bool(getattr(one.options, name) == getattr(other.options, name))

    def pack_definition(self, definition: Definition) -> Packed:
        return definition

    def unpack_definition(self, packed: Packed) -> Definition:
        return cast(Definition, packed)

    def pack_schedule(self, schedule: Schedule) -> Packed:
        return schedule

    def unpack_schedule(self, packed: Packed) -> Schedule:
        return cast(Schedule, packed)


class DurablePacking(Packing):
    """Values stay JSON text until a run needs them, so a claim or a finish never parses them."""

    def pack(self, values: Mapping[str, Any], what: str) -> Packed:
        return _json.dump(dict(values), what) if values else None

    def pack_data(self, data: Mapping[str, Any], code: Code) -> Packed:
        return dump_data(data, code) if data else None

    def unpack(self, packed: Packed) -> dict[str, Any]:
        try:
            return {} if packed is None else dict(_json.load(packed))
        except Exception as error:
            raise ValueError(f"the task's stored data or state is damaged: {error!r}") from error

    def arguments(
        self,
        data: Packed,
        function: Callable[..., object],
        unpacked: Mapping[str, Any] | None = None,
    ) -> Mapping[str, Any]:
        plain = self.unpack(data) if unpacked is None else unpacked
        return {**plain, **rebuild_arguments(data, function)} if has_typed_values(data) else plain

    def overlay(self, packed: Packed, over: Packed, without: Collection[str] = ()) -> Packed:
        merged = merge_data(packed or "{}", over or "{}", without)
        return None if merged == "{}" else merged

    def check(self, definition: Definition | None, schedule: Schedule) -> None:
        if definition is not None:
            check_names(definition)
        if type(schedule) in SIMPLE or type(schedule) is After:
            return
        text = dump_new_schedule(schedule)
        try:
            if not self.same(rebuilt := load_schedule(text), schedule):
                raise ValueError(f"they make {rebuilt!r}")
        except Exception as error:
            raise TypeError(f"{schedule!r} cannot be rebuilt from its fields: {error}") from error

    def same(self, one: Schedule, other: Schedule) -> bool:
        return one == other or dump_schedule(one) == dump_schedule(other)

    def same_option(self, one: Definition, other: Definition, name: str) -> bool:
        return dump_options(one.options).get(name) == dump_options(other.options).get(name)

    def pack_definition(self, definition: Definition) -> Packed:
        return dump_definition(definition)

    def unpack_definition(self, packed: Packed) -> Definition:
        return load_definition(str(packed))

    def pack_schedule(self, schedule: Schedule) -> Packed:
        return dump_schedule(schedule)

    def unpack_schedule(self, packed: Packed) -> Schedule:
        return read_schedule(packed)


DURABLE = DurablePacking()
