"""What a command is not given, and what no stored output may show."""

import re
from collections.abc import Iterable, Mapping

WITHHELD = ("ACTORS_READ_TOKEN", "ACTORS_ALERTS")
MASK = "***"

_BETWEEN_URLS = re.compile(r"[\s,]+(?=[A-Za-z0-9+]+://)")


def secrets_in(variables: Mapping[str, str]) -> list[str]:
    tokens = [variables.get(name, "") for name in ("ACTORS_TOKEN", "ACTORS_READ_TOKEN")]
    return tokens + urls_in(variables.get("ACTORS_ALERTS", ""))


def secrets_of(holders: Iterable[object]) -> list[str]:
    """Of alerts' targets and of plug-ins, such as the dashboard, that say what theirs are."""
    return [secret for each in holders for secret in getattr(each, "_secrets", ()) if secret]


def urls_in(text: str) -> list[str]:
    return [url for url in _BETWEEN_URLS.split(text.strip()) if url]


class Masker:
    """Hides secrets in text that comes in pieces."""

    def __init__(self) -> None:
        self._secrets: list[str] = []
        self._held = ""

    def add(self, secrets: Iterable[str]) -> None:
        known = {*self._secrets, *map(str.strip, secrets)} - {""}
        self._secrets = sorted(known, key=len, reverse=True)  # one may be a part of another

    def feed(self, piece: str, *, last: bool = False) -> str:
        """What can be shown by now. An end that may become a secret waits for the next piece."""
        text = self._held + piece
        if not self._secrets:
            return text
        undecided = len(text) if last else self._first_undecided(text)
        shown: list[str] = []
        position = 0
        for found in re.finditer("|".join(map(re.escape, self._secrets)), text):
            if found.start() >= undecided:
                break
            shown += text[position : found.start()], MASK
            position = found.end()
        self._held = text[max(position, undecided) :]
        return "".join(shown) + text[position:undecided]

    def _first_undecided(self, text: str) -> int:
        for start in range(max(0, len(text) - len(self._secrets[0])), len(text)):
            end = text[start:]
            if any(secret.startswith(end) and secret != end for secret in self._secrets):
                return start
        return len(text)
