"""Filling a store with many tasks, ahead of a measurement."""

from datetime import UTC, datetime, timedelta

from tests.benchmarks import tally

BATCH = 5000
ORIGINALS = 20_000
YEAR = 365 * 86_400


def spec(number, schedule, body=tally.body):
    from actors import TaskSpec

    return TaskSpec(body, schedule, id=tally.task_id(number), data={"number": number})


def distant_time(number):
    """Between a day and a year from now, and out of order, so that a heap has work to do."""
    return datetime.now(UTC) + timedelta(days=1, seconds=number * 2_654_435_761 % YEAR)


def batches(numbers, *, due, body=tally.body):
    """One-shots for `add_many`, which are due now or distant."""
    from actors import Once

    for first in range(0, len(numbers), BATCH):
        batch = numbers[first : first + BATCH]
        yield [
            spec(number, Once() if due else Once(distant_time(number)), body) for number in batch
        ]


def fill(url, numbers, *, due, body=tally.body):
    from actors import connect

    with connect(url) as client:
        for batch in batches(numbers, due=due, body=body):
            client.add_many(batch)


def fill_by_copying(url, connection, numbers):
    """As many distant tasks, of which most are copies under other ids. The caller commits.

    The database copies a row many times faster than a client adds one.
    """
    originals = numbers[:ORIGINALS]
    fill(url, originals, due=False)
    copy_rows(connection, len(originals), len(numbers))


def copy_rows(connection, originals, total):
    for table, key in ("actors_tasks", "id"), ("actors_jobs", "task_id"):
        shape = connection.execute(f"SELECT * FROM {table} LIMIT 0").description
        names = [column[0] for column in shape]
        for first in range(originals, total, originals):
            prefix = f"'copy-{first:07}-' || "
            columns = ", ".join(
                prefix + name if name in (key, "search") else name for name in names
            )
            connection.execute(
                f"INSERT INTO {table} SELECT {columns} FROM {table} WHERE {key} >= 'task-' "
                f"ORDER BY {table}.{key} LIMIT {total - first}"
            )
