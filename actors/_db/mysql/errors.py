"""What the server's error numbers mean to a store."""

from actors._db.callers.link import DriverError
from actors._db.callers.mysql_drivers import error_number
from actors._db.session import Busy, WriteRefused
from actors._errors import StoreError

RECORD_CHANGED = 1020  # The row is newer than the snapshot (MariaDB's innodb_snapshot_isolation).
DUPLICATE_KEY = 1062
NO_SUCH_TABLE = 1146
LOCK_TIMEOUT = 1205  # MariaDB also gives this for NOWAIT.
DEADLOCK = 1213
TABLE_CHANGED = 1412  # The table's definition is newer than the snapshot.
LOCK_NOWAIT = 3572

LOCKED = (LOCK_TIMEOUT, LOCK_NOWAIT)

READ_ONLY = (1290, 1792, 1836)
"""The server takes no writes, as after a failover. A new connection may reach the new primary."""

DISCONNECTED = (1053, 1158, 1159, 1160, 1161, 1927, 4031)
"""The server is closing the connection, because of a shutdown, a KILL or a timeout."""

_REFUSALS = (1048, 1118, 1153, 1264, 1366, 1406, 1451, 1452, 1644, 3819, 4025, DUPLICATE_KEY)
"""The errors for bad data, a size limit, a constraint, and a trigger's SIGNAL."""


def explained(name: str, error: DriverError, advice: str = "") -> StoreError:
    kind, reason = WriteRefused if error_number(error) in _REFUSALS else StoreError, str(error)
    if error_number(error) in LOCKED:
        kind = Busy
    match getattr(error.__cause__, "args", ()):
        case [0, ""]:
            reason = "the connection is closed"
        case [int(number), str(text)]:
            reason = f"{' '.join(text.split())} (error {number})"
    return kind(f"{name}: {reason}{advice}")
