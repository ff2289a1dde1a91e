"""The Django app: a backend for `django.tasks`, a client, and `manage.py actors`."""

from typing import TYPE_CHECKING

import lazy_loader  # type: ignore[import-untyped]

try:
    import django  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"actors.django needs Django: install trio-actors[django] ({error})", name=error.name
    ) from error

if TYPE_CHECKING:
    from actors.django._backend import Backend
    from actors.django._client import client

# These are imported lazily, since Django imports this package before it is set up, and since Django
# 5.2 has no `django.tasks`.
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__, submod_attrs={"_backend": ["Backend"], "_client": ["client"]}
)
__all__ = ["Backend", "client"]
