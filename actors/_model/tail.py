"""The end of a run's output, as the store keeps it during the run and after it."""

import re
from typing import NamedTuple, Self

_CUT = re.compile(r"\[\.\.\.\] ([0-9]{1,18}) characters are left out\n")


class Tail(NamedTuple):
    """Its text says where it starts, so a reader can tell what is new and what it has missed."""

    start: int  # how many characters came before it
    text: str

    @classmethod
    def read(cls, stored: str) -> Self:
        cut = _CUT.match(stored)
        return cls(int(cut[1]), stored[cut.end() :]) if cut else cls(0, stored)

    def __str__(self) -> str:
        cut = f"[...] {self.start} characters are left out\n" if self.start else ""
        return cut + self.text

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def after(self, seen: int) -> "Tail":
        """What is new to a reader who has `seen` so many characters."""
        return Tail(max(0, self.start - seen), self.text[max(0, seen - self.start) :])
