"""What a command or a task's own process prints."""

import codecs
import os

import trio

from actors._model.excerpt import Excerpt
from actors._model.failure import storable
from actors._run.host import Host
from actors._run.secrets import Masker, secrets_in
from actors._tasks.context import Context


class Output:
    """It keeps the start and the end. Secrets are masked before the cut, which could halve one."""

    def __init__(self, host: Host, ctx: Context) -> None:
        self.ended = trio.Event()
        self.scope = trio.CancelScope(shield=True)  # a cancelled program's last words count most
        self.masker = Masker()
        self.masker.add([*host.secrets, *secrets_in(os.environ)])
        self._ctx = ctx
        self._write_log = host.write_log
        self._kept = Excerpt()

    @property
    def text(self) -> str | None:
        return str(self._kept) or None

    async def collect(self, stream: trio.abc.ReceiveStream) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with self.scope:
            async with stream:
                async for chunk in stream:
                    await self._append(self.masker.feed(decoder.decode(chunk)))
        await self._append(self.masker.feed(decoder.decode(b"", final=True), last=True))
        self.ended.set()

    async def _append(self, piece: str) -> None:
        if not piece:
            return
        self._keep(piece)
        if self._write_log is not None:
            try:
                with trio.CancelScope(shield=True):
                    await self._write_log(self._ctx, piece)
            except OSError as error:  # The program goes on, since its work matters more.
                self._write_log = None
                self._keep(f"\n[actors] the file in log_dir ends here: {error.strerror}\n")

    def _keep(self, piece: str) -> None:
        self._kept = self._kept.extended(storable(piece, len(piece)))
        self._ctx._ask_for_report()
