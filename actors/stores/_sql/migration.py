"""Bringing a database to today's format, step by step."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

from actors._codec.record import MOVING
from actors._errors import StoreError
from actors._model.row import Hold, Row
from actors._model.search import search_text
from actors._tasks.names import without_imports
from actors.stores._sql import tasks
from actors.stores._sql.session import Session

Step = Sequence[str | Callable[[Session], None]]
"""Statements, and functions for what SQL cannot compute."""

ROWS_AT_ONCE = 1000


class Schema:
    """The steps that lead from an empty database to today's format.

    A released step is never edited. A new format is one more step.
    """

    def __init__(self, *steps: Step) -> None:
        self.steps = list(steps)

    def stored_format(self, session: Session, name: str) -> int:
        """0 for a database without our tables. It changes nothing, and refuses a newer format."""
        if not session.has_table("actors_meta"):
            return 0
        match session.fetch("SELECT format FROM actors_meta"):
            case [(int(found),)] if found > 0:
                self.check(found, name)
                return found
        raise StoreError(
            f"{name} is damaged: its table actors_meta does not say which format it has"
        )

    def is_current(self, found: int) -> bool:
        return found == len(self.steps)

    def check(self, found: int, name: str) -> None:
        if found > len(self.steps):
            raise StoreError(
                f"{name} has format {found}, written by a newer version of actors; "
                f"this one reads up to format {len(self.steps)}. Upgrade the package"
            )

    def migrate(self, session: Session, name: str) -> None:
        """Call it in a transaction that keeps other migrations out: it reads the format again."""
        if steps := self.steps[self.stored_format(session, name) :]:
            for part in itertools.chain(*steps):
                session.execute(part) if isinstance(part, str) else part(session)
            session.execute(f"UPDATE actors_meta SET format = {len(self.steps)}")


def index_for_pulling(session: Session) -> None:
    """Format 2: fill the new columns, and take the copies of a group's pause out of its tasks."""
    ids = session.fetch("SELECT id FROM actors_tasks WHERE available_at IS NOT NULL")
    paused = tasks.paused_groups(session)
    for first in range(0, len(ids), ROWS_AT_ONCE):
        some = (str(each) for (each,) in ids[first : first + ROWS_AT_ONCE])
        released, indexed = [], []
        for row in _rows_without_data(session, some):
            if Hold.GROUP_PAUSED in row.holds and row.group in paused:
                released.append(tasks.moving_columns(tasks.without_group_pause(row)))
            else:
                indexed.append((row.id, *tasks.moving_columns(row)[-len(tasks.DISPATCH) :]))
        if released:
            session.update_tasks((*MOVING, *tasks.DISPATCH), released)
        if indexed:
            session.update_tasks(tasks.DISPATCH, indexed)


def widen_search(session: Session) -> None:
    """Format 2: a search also looks at a command's arguments, and at composed accents."""
    texts = session.fetch("SELECT id, search FROM actors_tasks")
    ids = [str(id) for id, text in texts if "\ncommand:" in str(text) or not str(text).isascii()]
    for first in range(0, len(ids), ROWS_AT_ONCE):
        rows = _rows_without_data(session, ids[first : first + ROWS_AT_ONCE])
        session.update_tasks(["search"], [(row.id, search_text(row)) for row in rows])


def _rows_without_data(session: Session, ids: Iterable[str]) -> list[Row]:
    query = session.query()
    select = "SELECT id, added, definition, schedule, NULL, NULL, progress FROM actors_tasks"
    records = session.fetch(f"{select} WHERE {query.among('id', ids)}", query)
    return without_imports(functools.partial(tasks.load_rows, records, frozenset()))
