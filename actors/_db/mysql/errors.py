"""What the server's error numbers mean to a store."""

from actors._db.callers.link import DriverError
from actors._db.callers.mysql_drivers import error_number
from actors._db.session import Busy, WriteRefused
from actors._errors import StoreError

RECORD_CHANGED = 1020  # since the snapshot, with MariaDB's innodb_snapshot_isolation
DUPLICATE_KEY = 1062
NO_SUCH_TABLE = 1146
LOCK_TIMEOUT = 1205  # on MariaDB, for NOWAIT too
DEADLOCK = 1213
TABLE_CHANGED = 1412  # since the snapshot
NOT_WAITED = 3572

LOCKED = (LOCK_TIMEOUT, NOT_WAITED)

READ_ONLY = (1290, 1792, 1836)
"""The server takes no writes, as a primary after a failover. Its address may lead elsewhere now."""

HUNG_UP = (1053, 1158, 1159, 1160, 1161, 1927, 4031)
"""The server's last words on a connection: it shuts down, or was told to or has waited too long."""

_REFUSALS = (1048, 1118, 1153, 1264, 1366, 1406, 1451, 1452, 1644, 3819, 4025, DUPLICATE_KEY)
"""For bad data, a limit of size, a constraint, and a trigger's SIGNAL."""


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
