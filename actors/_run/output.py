"""What a command or a task's own process prints."""

import codecs
import os

import trio

from actors._model.failure import storable
from actors._model.tail import Tail
from actors._run.host import Host
from actors._run.secrets import Masker, secrets_in
from actors._tasks.context import Context

MAX_OUTPUT_BYTES = 16 * 1024


class Output:
    """It keeps only the end. Secrets are masked before the cut, which could halve one."""

    def __init__(self, host: Host, ctx: Context) -> None:
        self.ended = trio.Event()
        self.scope = trio.CancelScope(shield=True)  # a cancelled program's last words count most
        self.masker = Masker()
        self.masker.add([*host.secrets, *secrets_in(os.environ)])
        self._on_change = ctx._ask_for_report
        self._tail = Tail(0, "")

    @property
    def text(self) -> str | None:
        return str(self._tail) or None

    async def collect(self, stream: trio.abc.ReceiveStream) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with self.scope:
            async with stream:
                async for chunk in stream:
                    self._append(self.masker.feed(decoder.decode(chunk)))
        self._append(self.masker.feed(decoder.decode(b"", final=True), last=True))
        self.ended.set()

    def note(self, remark: str) -> None:
        """Add a line of our own."""
        within_a_line = self._tail.text[-1:] not in ("", "\n")
        self._append("\n" * within_a_line + f"[actors] {remark}\n")

    def _append(self, piece: str) -> None:
        if piece:
            text = self._tail.text + storable(piece, len(piece))
            kept = text.encode()[-MAX_OUTPUT_BYTES:].decode(errors="ignore")
            self._tail = Tail(self._tail.start + len(text) - len(kept), kept)
            self._on_change()
