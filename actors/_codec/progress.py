"""The part of a row that its runs change, as JSON."""

import contextlib
import operator
from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from actors._codec.definition import dump_definition, load_definition
from actors._model.enums import Outcome
from actors._model.row import NO_EXTRAS, NO_HOLDS, Extras, Hold, Lease, Occurrence, Row
from actors._values import EARLIEST


class StoredProgress(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """The last fields of a `Row`. Their names, and those of an `Occurrence`, are the format."""

    anchor: datetime
    next_at: datetime | None = None
    occurrences: tuple[Occurrence, ...] = ()
    holds: frozenset[Hold] = NO_HOLDS
    numbered: int = 0
    failures: int = 0
    losses: int = 0
    last_run: datetime | None = None
    last_outcome: Outcome | None = None
    gave_up: bool = False
    finished_at: datetime | None = None
    extras: Extras = NO_EXTRAS
    _succeeded_at: datetime | None = msgspec.field(default=None, name="succeeded_at")


def dump_progress(row: Row) -> str:
    progress = StoredProgress(*_progress_of(row))
    for each in row.occurrences:
        if each.pinned is not None:
            progress.occurrences = convert_pinned(row.occurrences, dump_definition)
            break
    if (source := row.extras.source) is None:
        return _encode(progress).decode()
    progress.extras = replace(row.extras, source=None)
    return _encode(_with_unknown(msgspec.json.decode(_encode(progress)), source)).decode()


def load_progress(text: str) -> tuple[Any, ...]:
    """The last arguments of a `Row`. If they cannot be read, its anchor is `EARLIEST`."""
    try:
        return astuple(_checked(_decode(text)))
    except Exception:
        with contextlib.suppress(Exception):
            known = _known_part(msgspec.json.decode(text))
            progress = _checked(_decode(_encode(known)))
            progress.extras = replace(progress.extras, source=text)
            return astuple(progress)
    return EARLIEST, EARLIEST


def _checked(progress: StoredProgress) -> StoredProgress:
    if progress.anchor == EARLIEST:
        raise ValueError("format 1 wrote this in place of damaged progress")
    times = [progress.anchor, progress.next_at, progress.last_run, progress.finished_at]
    times.append(progress._succeeded_at)
    pinned = False
    for each in progress.occurrences:
        times += each.scheduled_for, each.available_at, each.started_at
        pinned = pinned or each.pinned is not None
    if pinned:
        progress.occurrences = convert_pinned(progress.occurrences, load_definition)
    for time in times:
        if time and not time.tzinfo:
            raise ValueError("one of its times has no zone")
    return progress


def convert_pinned(
    occurrences: tuple[Occurrence, ...], convert: Callable[[Any], object]
) -> tuple[Occurrence, ...]:
    """The occurrences, with each definition that one has pinned put through `convert`."""
    return tuple(
        replace(each, pinned=replace(each.pinned, definition=convert(each.pinned.definition)))
        if each.pinned and each.pinned.definition
        else each
        for each in occurrences
    )


def _known_part(stored: dict[str, Any]) -> dict[str, Any]:
    known = _only(StoredProgress, stored)
    known["occurrences"] = [_only(Occurrence, each) for each in stored.get("occurrences", ())]
    for each in known["occurrences"]:
        each["lease"] = each.get("lease") and _only(Lease, each["lease"])
    extras = known["extras"] = _only(Extras, stored.get("extras", {}))
    if given_up := extras.get("given_up"):
        extras["given_up"] = _only(Occurrence, given_up)
    return known


def _with_unknown(new: dict[str, Any], source: str) -> dict[str, Any]:
    """Put back the fields of a later version, on those of their owners that still exist."""
    old = msgspec.json.decode(source)
    earlier = {each["number"]: each for each in old.get("occurrences", ())}
    for each in new.get("occurrences", ()):
        before = earlier.get(each["number"], {})
        each |= _all_but(Occurrence, before)
        if (lease := before.get("lease")) and _only(Lease, lease) == each.get("lease"):
            each["lease"] = lease
    if extras := new.pop("extras", {}) | _all_but(Extras, old.get("extras", {})):
        new["extras"] = extras
    return new | _all_but(StoredProgress, old)


def _only(kind: type[msgspec.Struct], stored: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in stored.items() if name in kind.__struct_encode_fields__}


def _all_but(kind: type[msgspec.Struct], stored: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in stored.items() if name not in kind.__struct_encode_fields__
    }


_progress_of = operator.attrgetter(*StoredProgress.__struct_fields__)
# The hooks are for subclasses of datetime, which libraries that freeze time put in its place.
_encode = msgspec.json.Encoder(enc_hook=lambda time: time.isoformat(), order="deterministic").encode
_decode = msgspec.json.Decoder(
    StoredProgress, dec_hook=lambda _, text: datetime.fromisoformat(text)
).decode
