"""The start and the end of a run's output, as the store keeps them during the run and after it."""

import re
from typing import NamedTuple, Self

HEAD_LENGTH = 4 * 1024
"""In characters. It is fixed, so that a reader can tell the gap from output that looks like one."""

MAX_TAIL_BYTES = 16 * 1024

_GAP = re.compile(r"\n?\[\.\.\.\] ([0-9]{1,18}) characters are left out\n")


class Excerpt(NamedTuple):
    """Its text says how long the gap is, so a reader can tell what is new and what it missed."""

    head: str = ""
    gap: int = 0  # how many characters are left out
    tail: str = ""

    @classmethod
    def read(cls, stored: str) -> Self:
        # The output that an earlier release has stored has no head.
        if gap := _GAP.match(stored, HEAD_LENGTH) or _GAP.match(stored):
            return cls(stored[: gap.start()], int(gap[1]), stored[gap.end() :])
        return cls(stored[:HEAD_LENGTH], 0, stored[HEAD_LENGTH:])

    def __str__(self) -> str:
        gap = "\n" * bool(self.head) + f"[...] {self.gap} characters are left out\n"
        return self.head + gap * bool(self.gap) + self.tail

    @property
    def end(self) -> int:
        return len(self.head) + self.gap + len(self.tail)

    def extended(self, piece: str) -> "Excerpt":
        room = HEAD_LENGTH - len(self.head)
        rest = self.tail + piece[room:]
        tail = rest.encode()[-MAX_TAIL_BYTES:].decode(errors="ignore")
        return Excerpt(self.head + piece[:room], self.gap + len(rest) - len(tail), tail)

    def after(self, seen: int) -> "Excerpt":
        """What is new to a reader who has `seen` so many characters."""
        past_head = max(0, seen - len(self.head))
        past_gap = max(0, past_head - self.gap)
        return Excerpt(self.head[seen:], max(0, self.gap - past_head), self.tail[past_gap:])
