"""Outlasting a cancellation on asyncio, for clean-up that must not be cut short."""

import asyncio
import contextlib
import sys
from collections.abc import Callable
from typing import Any


async def wait_through_cancels(
    future: asyncio.Future[Any], on_cancel: Callable[[], object] = lambda: None
) -> None:
    """Wait until `future` is done, and only then raise a cancellation that came meanwhile."""
    cancelled = None
    # A scope of anyio's repeats its cancellation for as long as the task waits.
    anyio = sys.modules.get("anyio")
    with anyio.CancelScope(shield=True) if anyio else contextlib.nullcontext():
        while not future.done():
            try:
                await asyncio.wait([future])
            except asyncio.CancelledError as error:
                cancelled = error
                on_cancel()
    if cancelled is not None:
        raise cancelled
