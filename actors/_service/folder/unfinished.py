"""What other threads see of a module while its import is under way.

Dataclasses and the like look for their module in sys.modules while it is still running. The store
and the runs look there too, and must neither be handed a half-made task nor wait for the import.
"""

import sys
import threading
from types import ModuleType

from actors._service.reading import Import


class _Hidden(ModuleType):
    pass


def hidden_module(name: str, stand_in: ModuleType) -> ModuleType:
    """A new module, in whose place other threads see `stand_in` until it is revealed."""
    importer = threading.current_thread()
    # Python locks a module only for an import that does not find it in sys.modules.
    locked = name not in sys.modules

    class Hidden(_Hidden):
        def __getattribute__(self, attribute: str) -> object:
            thread = threading.current_thread()
            # Other files' imports see the module itself, and so wait at its lock until it is done.
            if thread is importer or (locked and isinstance(thread, Import)):
                return super().__getattribute__(attribute)
            return getattr(stand_in, attribute)

    return Hidden(name)


def first_version(name: str) -> ModuleType | None:
    """A new module for a task file that has no last version, or `None` for an ordinary module."""
    if not isinstance(threading.current_thread(), Import):
        return None

    class Empty(ModuleType):
        def __getattr__(self, attribute: str) -> object:
            raise AttributeError(f"{name} is still importing")

    return hidden_module(name, Empty(name))


def reveal(module: ModuleType) -> None:
    if issubclass(type(module), _Hidden):  # a module may have set its own class
        module.__class__ = ModuleType
