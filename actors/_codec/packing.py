"""The two kinds of `Packing`: for the store in memory, and for durable stores."""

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
from actors._codec.typed import MARK, dump_data, load_data, merge_data, rebuild_arguments
from actors._codec.values import JSON
from actors._schedules import After, Schedule
from actors._tasks.code import ANY_CODE, Code
from actors._tasks.definition import Definition
from actors._tasks.packing import Packed, Packing


class MemoryPacking(Packing):
    """Keeps values as the objects that they are, and also reads the text that `submit` packs."""

    is_in_memory = True

    def pack(self, values: Mapping[str, Any], what: str) -> Packed:
        # A tuple of the keys and then the values takes a third of the memory of a small dict.
        return (*values, *values.values()) or None

    def pack_data(self, data: Mapping[str, Any], code: Code) -> Packed:
        return (*data, *data.values()) or None

    def unpack(self, packed: Packed) -> dict[str, Any]:
        if packed is None:
            return {}
        if type(packed) is str:
            return DURABLE.unpack(packed)
        # Passing `strict=False` would slow down every run.
        return dict(zip(packed, packed[len(packed) // 2 :]))  # noqa: B905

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
    """Keeps values as JSON text until a run needs them, so that claims never parse them."""

    def pack(self, values: Mapping[str, Any], what: str) -> Packed:
        return JSON.dump(dict(values), what) if values else None

    def pack_data(self, data: Mapping[str, Any], code: Code) -> Packed:
        return dump_data(data, code) if data else None

    def unpack(self, packed: Packed) -> dict[str, Any]:
        return {} if packed is None else load_data(packed)

    def arguments(
        self,
        data: Packed,
        function: Callable[..., object],
        unpacked: Mapping[str, Any] | None = None,
    ) -> Mapping[str, Any]:
        plain = self.unpack(data) if unpacked is None else unpacked
        if type(data) is str and MARK in data:
            return {**plain, **rebuild_arguments(data, function)}
        return plain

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
