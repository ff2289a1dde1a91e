"""Keeping secrets out of a command's environment, and out of stored output."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping

from actors._tasks.shell_words import words

MASK = "***"

_TOKENS = ("ACTORS_TOKEN", "ACTORS_READ_TOKEN")
_BETWEEN_URLS = re.compile(r"[\s,]+(?=[A-Za-z0-9+]+://)")

_SECRET_NAME = re.compile(
    r"PASSW|PASSPHRASE|SECRET|TOKEN|CREDENTIAL|WEBHOOK|(API|ACCESS|PRIVATE)KEY|PASS$|.PWD$"
    r"|(^|_)(KEY|PASS|PW|AUTH|AUTHORIZATION|DSN)(_|$)",
    re.IGNORECASE,
)
# These variables hold a path or a setting, even if their names look like those of secrets.
_PUBLIC_NAME = re.compile(
    r"PATH|HOME|SHELL|LOGNAME|USER|LANG|LC_\w+|TZ|OLDPWD|ACTORS_KEY|\w+_(ASKPASS|FILE|SOCK)",
    re.IGNORECASE,
)
# Masking one of these values would garble the output, and hide nothing that is hard to guess.
_TRIVIAL = re.compile(r".{0,3}|[\d.]{1,5}|true|false|none|null", re.IGNORECASE)

LONGEST_URL = 2000
_URL = re.compile(r'://[^\s"]+')
_URL_SO_FAR = re.compile(r'(://[^\s"]*+|:/?)\Z')
# Digits before a path are a port, and not the start of a password.
_URL_PASSWORD = re.compile(
    r"(://[^:/\[]{0,256}:)(?!\d+[/?#,'])[^@]{1,1024}(?:@[^@/,;]{1,256})*(?=@)"
    r"|([?&;](?:password|passwd|pass|pwd)=)[^&;']+",
    re.IGNORECASE,
)


def without_our_secrets(variables: Mapping[str, str]) -> dict[str, str]:
    """Remove our tokens and URLs. The store's URL stays if it has no password in it.

    That lets a command call `actors` itself.
    """
    kept = {k: v for k, v in variables.items() if k not in (*_TOKENS, "ACTORS_ALERTS")}
    if _mask_urls(store := kept.get("ACTORS_STORE", "")) != store:
        del kept["ACTORS_STORE"]
    return kept


def secrets_in(variables: Mapping[str, str]) -> list[str]:
    """Our own secrets, and the values of the variables that are named like secrets."""
    named = {name: value for name, value in variables.items() if _SECRET_NAME.search(name)}
    tokens = [variables.get(name, "") for name in _TOKENS]
    return [*tokens, *urls_in(variables.get("ACTORS_ALERTS", "")), *values_to_mask(named)]


def values_to_mask(variables: Mapping[str, str]) -> list[str]:
    return [
        value
        for name, value in variables.items()
        if not (_PUBLIC_NAME.fullmatch(name) or _TRIVIAL.fullmatch(value.strip()))
    ]


def secrets_in_command(text: str) -> Iterator[str]:
    """The secrets that a shell may repeat from a command's text, as it does under `set -x`."""
    # This is how bash quotes a syntax error.
    yield from (f"`{line}'" for line in text.splitlines())
    for word, following in itertools.pairwise([*words(text), ""]):
        name, equals, value = word.partition("=")
        if re.match("-p.", word) and re.search("mysql|mariadb", text):
            name, value = "password", word[2:]
        elif not equals:
            takes_value = re.match("--(?!no-)", word) and not following.startswith("-")
            value = following if takes_value else ""
        if (name := name.replace("-", "_")).isidentifier():
            yield from secrets_in({name: value.rstrip(";").strip("'\"")})


def secrets_of(holders: Iterable[object]) -> list[str]:
    """Collect the `_secrets` of alert targets and of plug-ins such as the dashboard."""
    return [secret for each in holders for secret in getattr(each, "_secrets", ()) if secret]


def urls_in(text: str) -> list[str]:
    return [url for url in _BETWEEN_URLS.split(text.strip()) if url]


def _mask_urls(text: str) -> str:
    """Hide the password of each URL in the text."""
    return _URL.sub(lambda url: _URL_PASSWORD.sub(rf"\1\2{MASK}", url[0]), text)


class Masker:
    """Hides the secrets that it is given, and passwords in URLs, in text that comes in pieces."""

    def __init__(self) -> None:
        self._secrets: list[str] = []
        self._held = ""
        self._held_url = ""

    def add(self, secrets: Iterable[str]) -> None:
        known = {*self._secrets, *map(str.strip, secrets)} - {""}
        # The longest come first, since one secret may contain another.
        self._secrets = sorted(known, key=len, reverse=True)

    def feed(self, piece: str, *, last: bool = False) -> str:
        """Return the text that is safe to show. A tail that may begin a secret is held back."""
        text = self._held_url + self._mask_secrets(self._held + piece, last)
        url = None if last else _URL_SO_FAR.search(text[-LONGEST_URL:])
        self._held_url = url[0] if url else ""
        return _mask_urls(text.removesuffix(self._held_url))

    def _mask_secrets(self, text: str, last: bool) -> str:
        if not self._secrets:
            return text
        undecided = len(text) if last else min(_unfinished(s, text) for s in self._secrets)
        shown: list[str] = []
        position = 0
        for found in re.finditer("|".join(map(re.escape, self._secrets)), text):
            if found.start() >= undecided:
                break
            shown += text[position : found.start()], MASK
            position = found.end()
        self._held = text[max(position, undecided) :]
        return "".join(shown) + text[position:undecided]


def _unfinished(secret: str, text: str) -> int:
    """Return where a prefix of the secret starts at the end of the text, or else its length."""
    start = max(0, len(text) - len(secret) + 1)
    while (start := text.find(secret[0], start)) >= 0:
        if secret.startswith(text[start:]):
            return start
        start += 1
    return len(text)
