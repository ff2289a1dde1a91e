"""An application's own types, and tasks that take them."""

import dataclasses
import enum
import os
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import attrs
import msgspec
import pydantic
from django.db.models import TextChoices
from django.utils.safestring import SafeString

if TYPE_CHECKING:
    from warehouse import Shelf


class Colour(enum.StrEnum):
    RED = "red"


class Size(enum.IntEnum):
    LARGE = 3


class Stage(enum.Enum):
    PAID = "paid"


class Box(enum.Enum):
    SMALL = (10, 20)


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Currency(TextChoices):
    EURO = "EUR", "Euro"


class Point(NamedTuple):
    x: int
    y: int


@dataclasses.dataclass(frozen=True)
class Line:
    sku: str
    price: Decimal


@dataclasses.dataclass(frozen=True)
class GiftLine(Line):
    note: str


@attrs.frozen
class Address:
    city: str
    _door_code: int = 0


class Parcel(msgspec.Struct, rename="camel", tag=True):
    weight_grams: int
    label: Path | None = None
    note: str | msgspec.UnsetType = msgspec.UNSET


class Pair(msgspec.Struct, array_like=True):
    left: int
    right: Stage


class Customer(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)

    id: UUID = pydantic.Field(default_factory=uuid4)
    full_name: str = pydantic.Field(alias="fullName")
    site: pydantic.HttpUrl | None = None
    tags: set[Colour] = set()
    points: dict[int, Stage] = {}


class Coupon(pydantic.BaseModel, frozen=True):
    code: str


class Wallet(pydantic.BaseModel):
    coupons: set[Coupon]


class Refund(msgspec.Struct, rename="camel"):
    refunded_line: Line | GiftLine
    stage: Literal[Stage.PAID]


class Instant(datetime):
    pass


class Login(pydantic.BaseModel):
    password: pydantic.SecretStr


class Session(pydantic.BaseModel):
    token: str = pydantic.Field("", exclude=True)


@dataclasses.dataclass
class Order:
    lines: list[Line]
    placed: datetime
    customer: Customer
    address: Address
    parcels: dict[Stage, Parcel]
    signature: bytes = b"\x00\xff"


@dataclasses.dataclass
class Stock:
    line: Line | GiftLine
    shelf: "Shelf | None" = None


@dataclasses.dataclass(eq=False)
class Note:
    text: str


CUSTOMER = Customer(
    fullName="Ada", site="https://example.com/", tags={Colour.RED}, points={7: Stage.PAID}
)
LINE = Line("tea", Decimal("4.50"))
GIFT = GiftLine("mug", Decimal(9), "for Ada")
ORDER = Order(
    [LINE],
    datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=1),
    CUSTOMER,
    Address("Bonn", 1234),
    {Stage.PAID: Parcel(250, Path("labels/1.pdf"))},
)

EXAMPLES = {
    "order": ORDER,
    "customers": [CUSTOMER],
    "colour": Colour.RED,
    "size": Size.LARGE,
    "box": Box.SMALL,
    "access": Access.READ | Access.WRITE,
    "currency": Currency.EURO,
    "html": SafeString("<b>"),
    "point": Point(1, 2),
    "pair": Pair(1, Stage.PAID),
    "paths": {Path("a")},
    "lines": frozenset([LINE]),
    "file": Path("a/b"),
    "mixed": [LINE, GIFT, CUSTOMER],
    "stock": Stock(GIFT),
    "by_day": {date(2026, 1, 1): (LINE, time(9, 30))},
    "by_id": {7: GIFT},
    "ordered": OrderedDict(b=LINE, a=LINE),
    "counts": defaultdict(None, a=1),
    "some": [LINE],
    "when": [Stage.PAID, datetime(2026, 1, 1, tzinfo=UTC)],
    "wallet": Wallet(coupons={Coupon(code="TEA")}),
    "refund": Refund(GIFT, Stage.PAID),
    "instant": Instant(2026, 1, 1, tzinfo=UTC),
    "folder": Path("a"),
    "$": Stage.PAID,
}


async def take_all(
    ctx,
    order: Order,
    customers: "Sequence[Customer] | None",
    colour: Colour,
    size: Annotated[Size, "a remark"],
    box: Box,
    access: Access,
    currency: Currency,
    html: SafeString,
    point: Point,
    pair: Pair,
    paths: set[Path],
    lines: frozenset[Line],
    file: str | Path,
    mixed: list[Line | GiftLine | Customer],
    stock: Stock,
    by_day: dict[date, tuple[Line, time]],
    by_id: dict[int, Line | GiftLine],
    ordered: OrderedDict[str, Line],
    counts: defaultdict[str, int],
    some: Iterable[Line],
    when: list[Stage | datetime],
    wallet: Wallet,
    refund: Refund,
    instant: Instant,
    folder: str | os.PathLike[str],
    **rest: Stage,
):
    given = locals()
    ctx.shared["notes"].append({name: given[name] for name in EXAMPLES if name != "$"} | rest)


async def take_bare(ctx, value):
    ctx.shared["notes"].append(value)


async def take_any(ctx, value: dict[str, Any]):
    ctx.shared["notes"].append(value)


async def take_line(ctx, line: Line, shelf: "Shelf" = None):
    ctx.shared["notes"].append((line, shelf))


def take_line_in_thread(ctx, line: Line):
    ctx.shared["notes"].append((line, ctx.data))


async def take_others(login: Login = None, session: Session = None, note: Note = None):
    pass


def pass_on(ctx, line: Line):
    print(line)
    ctx.then(take_line, id="next", data={"line": line})
