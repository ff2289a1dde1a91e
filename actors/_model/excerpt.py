"""The start and the end of a run's output, as the store keeps them during the run and after it."""

import re
from typing import NamedTuple, Self

HEAD_LENGTH = 4 * 1024
"""In characters. It is fixed, so that output cannot be mistaken for the marker of the gap."""

MAX_TAIL_BYTES = 16 * 1024

_GAP = re.compile(r"\n?\[\.\.\.\] ([0-9]{1,18}) characters are left out\n")


class Excerpt(NamedTuple):
    """The head and the tail of some output, and the length of the gap between them.

    The length is part of the stored text, so a reader can tell what is new and what it has missed.
    """

    head: str = ""
    gap: int = 0  # The number of characters that are left out.
    tail: str = ""

    @classmethod
    def read(cls, stored: str) -> Self:
        # Output that an earlier release stored has no head, and begins with the gap.
        if gap := _GAP.match(stored, HEAD_LENGTH) or _GAP.match(stored):
            return cls(stored[: gap.start()], int(gap[1]), stored[gap.end() :])
        return cls(stored[:HEAD_LENGTH], 0, stored[HEAD_LENGTH:])

    def __str__(self) -> str:
        gap = "\n" * bool(self.head) + f"[...] {self.gap} characters are left out\n"
        return self.head + gap * bool(self.gap) + self.tail

    @property
    def end(self) -> int:
        """The length of the whole output."""
        return len(self.head) + self.gap + len(self.tail)

    def extended(self, piece: str) -> "Excerpt":
        room = HEAD_LENGTH - len(self.head)
        rest = self.tail + piece[room:]
        tail = rest.encode()[-MAX_TAIL_BYTES:].decode(errors="ignore")
        return Excerpt(self.head + piece[:room], self.gap + len(rest) - len(tail), tail)

    def after(self, seen: int) -> "Excerpt":
        """Return the part that is new to a reader who has seen the first `seen` characters."""
        past_head = max(0, seen - len(self.head))
        past_gap = max(0, past_head - self.gap)
        return Excerpt(self.head[seen:], max(0, self.gap - past_head), self.tail[past_gap:])
