"""Enough of the shell's syntax to tell which programs a command line names."""

import re
from collections.abc import Iterator

BUILT_IN = frozenset(
    """. : [ [[ alias break builtin case cd command continue declare echo eval exec exit export
    false for function hash if kill let local mapfile printf pushd pwd read readonly return select
    set shift shopt source test time times trap true type typeset ulimit umask unset until wait
    while""".split()  # noqa: SIM905
)

_OPERATORS = ("&&", "||", "|", ";", "&")
_CLOSERS = {"'": "'", '"': '"', "`": "`", "$(": ")", "${": "}"}


def words(text: str) -> Iterator[str]:
    """Split at white space outside quotes and substitutions. The words keep their quotes."""
    word, awaited = "", list[str]()
    for token in re.findall(r"\$[({]|\\[^']|.", text, re.DOTALL):
        inside = awaited[-1] if awaited else None
        if token == inside:
            awaited.pop()
        elif token in _CLOSERS and inside != "'" and (inside, token) != ('"', "'"):
            awaited.append(_CLOSERS[token])
        elif token == "(" and inside == ")":
            awaited.append(")")
        elif token.isspace() and inside is None:
            if word:
                yield word
            word = ""
            continue
        word += token
    if word:
        yield word


def programs(text: str) -> Iterator[str]:
    """Yield the first word of each command in a line, after any assignments."""
    begins = True
    for word in words(text):
        if begins and names_program(word):
            yield word.rstrip(";")
            begins = False
        begins |= word in _OPERATORS or word.endswith(";")


def names_program(word: str) -> bool:
    return "=" not in word and word not in _OPERATORS


def unquoted(text: str) -> str:
    """Remove what is quoted or escaped, so that any operators that remain are the shell's."""
    return re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", text)
