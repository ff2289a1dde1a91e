"""Who may look, who may steer, and who may edit."""

import hmac
import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Literal

import attrs
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from actors.web._http import TokenNeeded

Role = Literal["admin", "read"]
Authorize = Callable[[Request], Awaitable[Role | None] | Role | None]


@attrs.frozen
class Visitor:
    role: Role
    source: str
    """The visitor's address and how they were let in, for the log."""


class Access:
    """Decides each request's role, from its token or from the application's `authorize`."""

    def __init__(
        self,
        token: str | Literal[False] | None,
        read_token: str | None = None,
        authorize: Authorize | None = None,
        *,
        editable: bool = False,
    ) -> None:
        if not isinstance(editable, bool):
            raise TypeError(f"editable must be True or False, not {editable!r}")
        if authorize is not None and not callable(authorize):
            raise TypeError("authorize must be a function that takes the request")
        self._tokens: dict[Role, bytes] = {}
        if token is False and read_token is not None:
            raise ValueError("without a token everyone is an admin, so read_token has no effect")
        if token is not None and token is not False:
            self._tokens["admin"] = _checked(token, "token")
        if read_token is not None:
            self._tokens["read"] = _checked(read_token, "read_token")
        if token is not None and token == read_token:
            raise ValueError("read_token must differ from token, or its holder could change things")
        self._authorize = authorize
        self.editable = editable

    @property
    def is_open(self) -> bool:
        """Whether everyone is let in, which is allowed only on loopback."""
        return not self._tokens and self._authorize is None

    async def admit(self, request: Request) -> Visitor:
        """Return who is asking, or raise a 401 or a 403."""
        if self.is_open:
            return _visitor(request, "admin", "without a token")
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if has_token := scheme.lower() == "bearer":
            for role, token in self._tokens.items():
                if hmac.compare_digest(given.strip().encode(), token):
                    return _visitor(request, role, "with the token")
        if self._authorize is not None and (
            granted := await _call_authorize(self._authorize, request)
        ):
            return _visitor(request, granted, f"as {_user(request) or 'authorized'}")
        if not self._tokens:
            raise HTTPException(403, "the application has not let you in: sign in there first")
        needed = "a token is needed: send it as 'Authorization: Bearer ...'"
        raise TokenNeeded("the token is wrong" if has_token else needed)

    def require_editable(self) -> None:
        if not self.editable:
            raise HTTPException(
                403,
                "this dashboard is not editable: start it with `actors run --editable`, "
                "or pass editable=True",
            )


def is_reader(request: Request) -> bool:
    return bool(request.state.actors_visitor.role != "admin")


async def _call_authorize(authorize: Authorize, request: Request) -> Role | None:
    is_async = inspect.iscoroutinefunction(authorize)
    answer = authorize(request) if is_async else await run_in_threadpool(authorize, request)
    role = await answer if inspect.isawaitable(answer) else answer
    if role not in ("admin", "read", None):
        raise TypeError(f"authorize must return 'admin', 'read' or None, not {role!r}")
    return role


def _visitor(request: Request, role: Role, how: str) -> Visitor:
    return Visitor(role, f"{request.client.host if request.client else 'a socket'}, {how}")


def _user(request: Request) -> str | None:
    """Return the name in `scope["user"]`, which Starlette or an `authorize` may have set."""
    user = request.scope.get("user")
    name = user if isinstance(user, str) else getattr(user, "display_name", None)
    return repr(name) if name else None


def _checked(token: str, option: str) -> bytes:
    # The messages leave the value out, since it is a secret.
    if not isinstance(token, str):
        raise TypeError(f"{option} must be text or None, not a {type(token).__name__}")
    if not re.fullmatch(r"[!-~]+", token):
        raise ValueError(
            f"{option} must be one or more ASCII characters, without spaces or controls"
        )
    return token.encode()
