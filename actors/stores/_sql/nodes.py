"""The table of nodes."""

import json
from typing import Any

import attrs

from actors._codec.record import micros, moment
from actors.stores._contract import Member
from actors.stores._sql.session import Session, listed, readable

_COLUMNS = ", ".join(attrs.fields_dict(Member))


def check_in(session: Session, member: Member, store_format: int) -> None:
    query, times = session.query(), (member.started_at, member.last_seen, member.expires_at)
    only = None if member.only_groups is None else listed(member.only_groups)
    lists = listed(member.lacks), only, listed(member.except_groups)
    values = (member.identity, member.name, *map(micros, times), *lists, store_format)
    renewed = {"last_seen": micros(times[1]), "expires_at": micros(times[2]), "lacks": lists[0]}
    session.execute(
        f"INSERT INTO actors_nodes ({_COLUMNS}, format) "
        f"VALUES ({', '.join(map(query.value, values))}) {query.or_update('identity', renewed)}",
        query,
    )


def check_out(session: Session, identity: str) -> None:
    query = session.query().compare("identity", "=", identity)
    session.execute(f"DELETE FROM actors_nodes {query.where}", query)


def members(session: Session) -> list[Member]:
    return list(readable(_load, session.fetch(f"SELECT {_COLUMNS} FROM actors_nodes")))


def _load(identity: str, name: str, started: int, seen: int, expires: int, *lists: Any) -> Member:
    times = moment(started), moment(seen), moment(expires)
    lacks, only, excepted = (each and list(map(str, json.loads(each))) for each in lists)
    return Member(str(identity), str(name), *times, list(lacks), only, tuple(excepted or ()))
