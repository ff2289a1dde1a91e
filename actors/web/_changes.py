"""What follows every change that is made through a route."""

import logging

from starlette.requests import Request
from starlette.responses import Response

from actors.web._feed import Feed
from actors.web._json import Json
from actors.web._overview import Overview

logger = logging.getLogger("actors.web")


class Changes:
    def __init__(self, overview: Overview, feed: Feed) -> None:
        self._overview = overview
        self._feed = feed

    def made(self, request: Request, what: str, status: int = 200, **answer: object) -> Response:
        """`what` names no values, since those may be secrets."""
        source = request.state.actors_visitor.source
        logger.info("%s, from %s", what, source, extra={"source": source})
        self._overview.expire()
        self._feed.publish(None)
        return Json({"ok": True, **answer}, status)
