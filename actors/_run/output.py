"""What a command or a task's own process prints."""

import codecs
import functools
import os

import trio

from actors._model.excerpt import Excerpt
from actors._model.failure import storable
from actors._run.host import Host, logger
from actors._run.secrets import Masker, secrets_in
from actors._tasks.context import Context


class Output:
    """Keeps the start and the end of the output.

    Secrets are masked before the middle is cut out, since the cut could split one.
    """

    def __init__(self, host: Host, ctx: Context | None) -> None:
        """Without a `ctx`, this logs what a warm process prints between runs."""
        self.ended = trio.Event()
        # Shielded, because what a cancelled program prints last matters most.
        self.scope = trio.CancelScope(shield=True)
        self._host = host
        self._ctx = ctx
        self._write_log = host.write_log
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._kept = Excerpt()
        self._has_been_fed = False

    @functools.cached_property
    def masker(self) -> Masker:
        masker = Masker()
        masker.add([*self._host.secrets, *secrets_in(os.environ)])
        return masker

    @property
    def text(self) -> str | None:
        return str(self._kept) or None

    async def collect(self, stream: trio.abc.ReceiveStream) -> None:
        with self.scope:
            async with stream:
                async for chunk in stream:
                    await self.feed(chunk)
        await self.feed(b"", last=True)
        self.ended.set()

    async def feed(self, chunk: bytes | bytearray, *, last: bool = False) -> None:
        self._has_been_fed |= bool(chunk)
        if not self._has_been_fed:  # Finding the secrets takes longer than a short run does.
            return
        piece = self.masker.feed(self._decoder.decode(chunk, final=last), last=last)
        if piece and self._ctx is not None:
            await self._append(self._ctx, piece)
        elif piece.strip():
            logger.info("a process of the pool has printed, outside a run: %s", piece.strip())

    async def _append(self, ctx: Context, piece: str) -> None:
        self._keep(ctx, piece)
        if self._write_log is not None:
            try:
                with trio.CancelScope(shield=True):
                    await self._write_log(ctx, piece)
            except OSError as error:  # The program goes on, since its work matters more.
                self._write_log = None
                self._keep(ctx, f"\n[actors] the file in log_dir ends here: {error.strerror}\n")

    def _keep(self, ctx: Context, piece: str) -> None:
        self._kept = self._kept.extended(storable(piece, len(piece)))
        ctx._ask_for_report()
