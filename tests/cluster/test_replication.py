"""Databases that publish their changes, and servers that have a standby."""

import pytest

import actors
from actors import Once
from tests.cluster import jobs
from tests.postgres import running_server
from tests.stores.databases import execute


def test_a_store_is_made_in_a_database_that_publishes_all_tables(postgres):
    url = postgres.url(postgres.new_database())
    execute(url, "CREATE PUBLICATION p FOR ALL TABLES")
    with actors.background(store=url, only_groups=["new"], grace=0) as node:
        node.pause_group("new")
        handle = node.using(group="new").submit(published)
        node.resume_group("new")
        assert handle.result(timeout=30) == "ran"
    keyless = "SELECT relname FROM pg_class WHERE relkind = 'r' AND relname LIKE 'actors%' AND "
    assert (
        execute(
            url, f"{keyless} oid NOT IN (SELECT conrelid FROM pg_constraint WHERE contype = 'p')"
        )
        == []
    )


def published():
    return "ran"


@pytest.mark.usefixtures("postgres")
def test_of_several_hosts_the_primary_is_used_before_and_after_a_failover():
    with running_server() as first, running_server() as second:
        second.follow(first)
        with actors.connect(first.url(port=f"{second.port},127.0.0.1:{first.port}")) as client:
            client.add(jobs.work, Once(), id="before")
            first.stop()
            second.promote()
            client.add(jobs.work, Once(), id="after")
            assert [task.id for task in client.tasks()] == ["after", "before"]
