"""The plug-in that serves the application on a port of its own."""

import contextlib
import errno
import logging
from typing import Literal

import trio

from actors import ActorsError, Scheduler
from actors._own_token import handed_over, new_token
from actors.web._access import Access
from actors.web._app import opened
from actors.web._guard import is_loopback
from actors.web._server import serve

logger = logging.getLogger("actors.web")


class Dashboard:
    """A plug-in that serves the dashboard, the HTTP API and the metrics.

    A token is made if none is given. `token=False` lets in every user of this machine, and needs a
    loopback `host`. The holder of `read_token` can look but not change anything. Port 0 picks a
    free port, which `url` then shows. Tasks can be edited and added only if `editable` is true.
    """

    _runs_on_trio = True

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int = 8080,
        token: str | Literal[False] | None = None,
        *,
        read_token: str | None = None,
        editable: bool = False,
    ) -> None:
        if not isinstance(host, str):
            raise TypeError(f"host must be text, not {host!r}")
        if not isinstance(port, int) or isinstance(port, bool):
            raise TypeError(f"port must be a whole number, not {port!r}")
        if not 0 <= port <= 65535:
            raise ValueError(f"port must be from 0 to 65535, not {port}")
        self._given = token, read_token, editable
        self._host = host.removeprefix("[").removesuffix("]")
        self._configure(port, new_token() if token is None else None)
        if self._access.is_open and not is_loopback(self._host):
            raise ValueError(
                f"host {host!r} is not loopback, so the dashboard needs a token: "
                "leave out token=False, or --no-token for the command"
            )

    def _configure(self, port: int, made_token: str | None) -> None:
        """Set the port and the token. A service's new worker reuses those of the old one."""
        token, read_token, editable = self._given
        self._port, self._made_token, self._token = port, made_token, made_token or token
        self._access = Access(self._token, read_token, editable=editable)
        self._secrets = (self._token, read_token)  # These are masked in the output of runs.

    def __repr__(self) -> str:
        return f"<Dashboard at {self.url}>"

    @property
    def token(self) -> str | None:
        """The token that was given or made, or `None` if no token is needed."""
        return self._token or None

    @property
    def url(self) -> str:
        """The address of the dashboard. Once the scheduler is open, it has the real port."""
        host = self._host or "0.0.0.0"
        return f"http://[{host}]:{self._port}" if ":" in host else f"http://{host}:{self._port}"

    async def __call__(
        self, scheduler: Scheduler, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        with opened(scheduler, self._access) as app, contextlib.ExitStack() as exits:
            listeners = await self._listen()
            for listener in listeners:
                exits.callback(listener.socket.close)
            if self._made_token is not None:
                exits.enter_context(handed_over(self._made_token, self.url))
            task_status.started()
            await serve(app, listeners)

    async def _listen(self) -> list[trio.SocketListener]:
        try:
            listeners = await trio.open_tcp_listeners(self._port, host=self._host or None)
        except (OSError, UnicodeError) as error:
            in_use = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
            reason = f"port {self._port} is already in use" if in_use else error
            raise ActorsError(f"the dashboard cannot listen on {self.url}: {reason}") from error
        # The port is kept, so that a restarted plug-in listens on the same one.
        self._port = listeners[0].socket.getsockname()[1]
        logger.info("the dashboard is at %s", self.url)
        return listeners
