"""Starting our own processes sooner. It imports nothing of ours, so that it can come first."""

import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def permanent_imports() -> Iterator[None]:
    """Keep the garbage collector away from the modules that the block imports.

    They last as long as the process. Scanning them while they load, and again at the exit, would
    take a third of a short command's time.
    """
    was_enabled, modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        if was_enabled:
            gc.enable()
