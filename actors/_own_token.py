"""The token that a dashboard makes if it is given none, and how its operator gets it."""

import contextlib
import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from actors._errors import ActorsError

logger = logging.getLogger("actors.web")


def new_token() -> str:
    return secrets.token_urlsafe(24)


@contextlib.contextmanager
def handed_over(token: str, url: str) -> Iterator[None]:
    """Show a sign-in link on a terminal, or else keep the token in a private file for the block.

    The token is never logged, since more people can read a log than may steer the tasks.
    """
    if sys.stderr is not None and sys.stderr.isatty():
        print(f"Sign in to the dashboard at {url}/#token={token}", file=sys.stderr, flush=True)
        yield
        return
    # systemd's folder comes first, since old files in /tmp are deleted while a service still runs.
    folder = os.environ.get("RUNTIME_DIRECTORY", "").partition(":")[0] or None
    try:
        descriptor, file = tempfile.mkstemp(prefix="actors-token-", dir=folder)
        with open(descriptor, "w", encoding="ascii") as opened:
            print(token, file=opened)
    except OSError as error:
        raise ActorsError(
            f"the dashboard cannot keep its token in a file ({error}): "
            "pass token=..., or set ACTORS_TOKEN for the command"
        ) from error
    logger.info("the dashboard's token is in %s", file)
    try:
        yield
    finally:
        Path(file).unlink(missing_ok=True)
