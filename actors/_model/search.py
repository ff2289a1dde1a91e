"""What a search for tasks looks at."""

import unicodedata

from actors._model.row import Row

MAX_COMMAND_LENGTH = 2000


def folded(text: str) -> str:
    """The same for texts that differ only in case, or in how their accents are composed."""
    return unicodedata.normalize("NFC", text.lower())


def search_text(row: Row) -> str:
    code = row.definition.code
    if not code.is_command:
        return folded(f"{row.id}\n{code.name}")
    line = str(code.target)[:MAX_COMMAND_LENGTH].encode(errors="backslashreplace").decode()
    return folded(f"{row.id}\n{code.name}\n{line}")
