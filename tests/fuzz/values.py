"""A value is refused when it is stored, or comes back equal and with the same types."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import atheris

from actors._codec.packing import DURABLE
from actors._codec.typed import dump_result, load_result
from actors._tasks.code import ANY_CODE

SEEDS = [""]
# The codec gives these words a meaning of its own, or has to escape them. There is no low
# surrogate, because JSON reads one after a high surrogate as the character that the pair encodes.
WORDS = ["$", "value", "typed", "dict", "tuple", '{"$":"typed"', "\\", "\0", "\ud83d"]


def check(data):
    source = atheris.FuzzedDataProvider(data)
    arguments = {text(source): value(source) for _ in range(2)}
    try:
        packed, result = DURABLE.pack_data(arguments, ANY_CODE), dump_result(arguments)
    except ValueError as error:
        message = str(error)
    else:
        packed.encode()  # No database takes a lone surrogate.
        assert_same(load_result(result), arguments)
        assert_same(DURABLE.unpack(packed), arguments)
        assert_same(DURABLE.arguments(packed, lambda **_: None), arguments)
        assert_same(DURABLE.unpack(DURABLE.overlay(packed, packed)), arguments)
        return
    assert message.startswith("data"), message


def assert_same(found, wanted):
    assert found == wanted
    assert repr(found) == repr(wanted)


def value(source, depth=0):
    def several():
        return range(source.ConsumeIntInRange(0, 3) if depth < 5 else 0)

    makers = [
        lambda: None,
        source.ConsumeBool,
        source.ConsumeFloat,
        lambda: source.ConsumeInt(2) << source.ConsumeUInt(2),
        lambda: text(source),
        lambda: source.ConsumeBytes(5),
        lambda: Decimal(source.ConsumeInt(8)).scaleb(source.ConsumeInt(2)),
        lambda: UUID(int=source.ConsumeUInt(16)),
        lambda: timedelta(microseconds=source.ConsumeInt(8)),
        lambda: date.fromordinal(source.ConsumeIntInRange(1, date.max.toordinal())),
        lambda: moment(source),
        lambda: [value(source, depth + 1) for _ in several()],
        lambda: tuple(value(source, depth + 1) for _ in several()),
        lambda: {text(source): value(source, depth + 1) for _ in several()},
    ]
    return source.PickValueInList(makers)()


def text(source):
    pieces = range(source.ConsumeIntInRange(0, 3))
    return "".join(
        source.PickValueInList([*WORDS, source.ConsumeUnicodeNoSurrogates(2)]) for _ in pieces
    )


def moment(source):
    longest = (datetime.max - datetime.min) // timedelta(microseconds=1)
    wall = datetime.min + timedelta(microseconds=source.ConsumeIntInRange(0, longest))
    offset = timezone(timedelta(seconds=source.ConsumeIntInRange(-86_399, 86_399)))
    if source.ConsumeBool():
        return wall.replace(tzinfo=ZoneInfo("Europe/Berlin"), fold=source.ConsumeBool())
    return wall.replace(tzinfo=source.PickValueInList([None, offset]))
