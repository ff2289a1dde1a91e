"""Running a command as a given user, as cron does."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

# Another user could read the service's variables, so that user's command gets only these.
_FOR_EVERYONE = re.compile(r"PATH|TZ|LANG|LANGUAGE|LC_\w+")


class User(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str

    @classmethod
    def named(cls, name: str) -> "User":
        """Look a user up. This may block, since the users may be on a directory server."""
        import pwd  # Windows has no such module.

        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            raise ValueError(f"there is no user {name!r} on this machine") from None
        groups = os.getgrouplist(name, entry.pw_gid)
        return cls(name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir)

    @property
    def is_other(self) -> bool:
        return self.uid != os.geteuid()

    @property
    def refusal(self) -> str:
        return f"only a service that runs as root can run a command as {self.name!r}"

    def process_options(self) -> dict[str, Any]:
        """The arguments of `subprocess.Popen` that make a process this user's."""
        ids = {"user": self.uid, "group": self.gid, "extra_groups": self.groups}
        return ids if self.is_other else {}

    def variables(self, ours: Mapping[str, str]) -> dict[str, str]:
        """Return the environment for this user's command, given the service's own."""
        kept = {k: v for k, v in ours.items() if not self.is_other or _FOR_EVERYONE.fullmatch(k)}
        return kept | {"HOME": self.home, "LOGNAME": self.name, "USER": self.name}
