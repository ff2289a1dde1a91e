"""`testing.run_due`, in a transaction that the test's fixture rolls back."""

import asyncio
import contextlib
import signal
import sys
import threading
from datetime import UTC, datetime, timedelta

import anyio
import pytest
import sniffio
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import actors
from actors import After, Command, Every, Limit, Once, OnMail, Retry, Task
from actors._api.running_due import run_due
from tests.scheduler.addressed import Cart, Item

seen = []


@pytest.fixture(autouse=True)
def _forget():
    seen.clear()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/app.db"
    server = request.getfixturevalue("postgres")
    return server.url(server.new_database())


@pytest.fixture
def session(database):
    engine = sqlalchemy.create_engine(database.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE orders (id int PRIMARY KEY)")
    with engine.connect() as connection, Session(connection) as session:
        yield session
        session.rollback()
        assert connection.exec_driver_sql("SELECT * FROM orders").all() == []
    engine.dispose()
    with actors.connect(database) as outside:
        assert (outside.tasks(), outside.history()) == ([], [])


@pytest.fixture
def client(session):
    return actors.connect(session)


@pytest.fixture
def plain(tmp_path):
    """For what does not depend on the database."""
    with actors.connect(f"sqlite:///{tmp_path}/plain.db") as client:
        yield client


@pytest.fixture(params=["alone", "with asgiref"])
def _bridge(request, monkeypatch):
    if request.param == "alone":
        monkeypatch.delitem(sys.modules, "asgiref.sync", raising=False)
    else:
        pytest.importorskip("asgiref.sync")


def outcomes(runs):
    return [(run.task_id, run.outcome) for run in runs]


def note(ctx):
    seen.append(ctx.task_id)


def place_order(ctx, number: int) -> int:
    ctx.shared["session"].execute(sqlalchemy.text("INSERT INTO orders VALUES (:n)"), {"n": number})
    ctx.then(note, id="receipt")
    return number + 1


def test_a_task_and_its_follow_up_run_inside_the_transaction(session, client):
    handle = client.using(id="order").submit(place_order, 7)
    client.add(note, Once(after="1h"), id="later")
    runs = run_due(client, shared={"session": session})
    assert outcomes(runs) == [("order", "succeeded"), ("receipt", "succeeded")]
    assert runs == client.history()[::-1]
    assert handle.result() == 8
    assert session.scalars(sqlalchemy.text("SELECT id FROM orders")).all() == [7]
    assert run_due(client) == []


def flaky(ctx):
    if ctx.attempt < 3:
        raise ConnectionError("down")
    ctx.then(note, id="at once")


def test_until_goes_through_the_retries(client):
    client.add(flaky, Once(), id="flaky", retry=Retry(2, delay="10m", max_delay="10m", jitter=0))
    assert outcomes(run_due(client)) == [("flaky", "failed")]
    second, third, follow_up = run_due(client, "1h")
    assert second.error == "ConnectionError: down"
    assert third.started_at - second.started_at == timedelta(minutes=10)
    assert (follow_up.task_id, follow_up.started_at) == ("at once", third.finished_at)


def test_until_is_inclusive_also_of_follow_ups(client):
    at = datetime.now(UTC) + timedelta(days=3)
    client.add(fan_out, Once(at=at), id="fan")
    assert run_due(client, at - timedelta(microseconds=1)) == []
    assert len(run_due(client, at.isoformat())) == 5


def test_a_repeating_task_runs_at_each_time(client):
    client.add(note, Every("1h"), id="hourly")
    assert [run.started_at == run.scheduled_for for run in run_due(client, "3h")] == [True] * 3


def test_a_deadline_on_the_way_holds_nothing_up(plain):
    plain.add(note, Every("3h"), overdue_after="1h")
    assert len(run_due(plain, "7h")) == 2


def test_calls_go_in_order_and_a_delayed_one_waits_for_its_time(client):
    cart, tea, cup = Cart.at(7), Item("tea"), Item("cup")
    client.using(Once(after="1h"), id="expiry").submit(cart.expire)
    added = [client.using(priority=n).submit(cart.add, item) for n, item in enumerate([tea, cup])]
    assert outcomes(run_due(client)) == [(each.id, "succeeded") for each in added]
    assert [each.result() for each in added] == [1, 2]
    before = client.submit(cart.contents)
    after = client.using(Once(after="2h")).submit(cart.contents)
    assert [run.task_id for run in run_due(client, "3h")] == [before.id, "expiry", after.id]
    assert (before.result(), after.result()) == ([tea, cup], [])


def square(n):
    return n * n


def total(ctx):
    ctx.post("account", sum(ctx.results.values()))


def fan_out(ctx):
    parts = [ctx.then(square, data={"n": n}, keep_result=True) for n in (1, 2, 3)]
    ctx.then(note if ctx.task_id == "fan" else total, After(*parts))


def account(ctx):
    ctx.state["balance"] = sum(ctx.inbox)


def test_joins_and_mail(client):
    client.add(account, OnMail(quiet="1m"), id="account")
    client.add(fan_out, Once())
    assert len(run_due(client)) == 5
    assert outcomes(run_due(client, "2m")) == [("account", "succeeded")]
    assert client.get("account").state == {"balance": 14}


def test_a_rate_limit_spreads_the_runs_out(client):
    for n in range(25):
        client.add(note, Once(), id=f"call {n:02}", limit=Limit("api", rate="2/m"))
    runs = run_due(client, "1h")
    assert seen == sorted(seen)
    assert len(runs) == 25
    starts = [run.started_at for run in runs]
    assert min(b - a for a, b in zip(starts, starts[2:], strict=False)) >= timedelta(minutes=1)


def test_priority_and_groups(plain):
    for name, priority in [("low", -1), ("high", 1), ("elsewhere", 2)]:
        plain.add(note, Once(), id=name, priority=priority, group=name)
    run_due(plain, except_groups=["elsewhere"])
    assert seen == ["high", "low"]


def where():
    with pytest.raises(RuntimeError):
        asyncio.get_running_loop()
    seen.append((threading.current_thread(), actors.current().task_id))


async def which_loop():
    await anyio.sleep(0)
    seen.append(sniffio.current_async_library())


@pytest.mark.usefixtures("_bridge")
@pytest.mark.parametrize(("given", "used"), [(None, "asyncio"), ("trio", "trio")])
def test_plain_functions_run_in_this_thread_and_async_ones_on_a_loop(plain, given, used):
    plain.add(where, Once(), id="where")
    plain.add(which_loop, Once())
    run_due(plain, loop=given)
    assert seen == [(threading.current_thread(), "where"), used]
    assert actors.current() is None


async def test_it_can_be_called_from_an_async_test(plain):
    plain.add(which_loop, Once())
    run_due(plain)
    assert seen == ["asyncio"]


async def like_the_async_orm():
    from asgiref.sync import sync_to_async

    seen.append(await sync_to_async(threading.current_thread)())


def test_sync_to_async_reaches_this_thread(plain):
    pytest.importorskip("asgiref.sync")
    plain.add(like_the_async_orm, Once())
    run_due(plain)
    assert seen == [threading.current_thread()]


class Counter(Task):
    count = 0

    @contextlib.asynccontextmanager
    async def lifespan(self):
        seen.append("open")
        yield
        seen.append("close")

    def run(self, ctx):
        self.count += 1
        if self.count == 2:
            raise ValueError

    def commit(self, ctx):
        seen.append("commit")

    async def rollback(self, ctx, error):
        seen.append("rollback")


@pytest.mark.parametrize("name", ["trio", "asyncio"])
def test_an_instance_lasts_until_it_fails(plain, name):
    plain.add(Counter, Every("1h"))
    run_due(plain, "3h", loop=name)
    assert seen == ["open", "commit", "rollback", "close", "open", "commit", "close"]


def test_commands_and_processes(plain):
    plain.add(Command("echo $ACTORS_TASK_ID"), Once(), id="echo")
    handle = plain.using(process=True).submit(square, 4)
    assert run_due(plain)[0].output.strip() == "echo"
    assert handle.result() == 16


def adds_in_a_thread(ctx):
    ctx.scheduler.blocking.add(adds_on_the_loop, Once(after="1h"), id="second")


async def adds_on_the_loop(ctx):
    await ctx.scheduler.add(note, Once(after="1h"), id="third")
    seen.append(ctx.scheduler.now())


@pytest.mark.usefixtures("_bridge")
def test_ctx_scheduler_uses_the_connection_and_the_simulated_time(client):
    client.add(adds_in_a_thread, Once(), id="first")
    first, second, third = run_due(client, "2h")
    assert third.started_at - first.started_at == timedelta(hours=2)
    assert seen == [second.started_at, "third"]


def adds_by_its_own_client(ctx):
    actors.connect(ctx.shared["session"]).add(note, Once(after="1h"))


def test_any_client_in_a_run_goes_by_the_simulated_time(session, client):
    client.add(adds_by_its_own_client, Once(after="1h"))
    first, second = run_due(client, "3h", shared={"session": session})
    assert second.started_at - first.started_at == timedelta(hours=1)


def waits(ctx):
    ctx.scheduler.submit(square, 2).result()


def test_a_wait_for_another_task_fails_and_does_not_hang(plain):
    plain.add(waits, Once())
    assert "one run at a time" in run_due(plain)[0].error


async def hangs():
    await anyio.sleep_forever()


def test_timeouts_and_middleware(plain):
    @contextlib.contextmanager
    def around(ctx):
        try:
            yield
        finally:
            seen.append(ctx.task_id)

    plain.add(hangs, Once(), id="hangs", timeout=0.01)
    assert run_due(plain, middleware=[around])[0].error.startswith("TaskTimeout")
    assert seen == ["hangs"]


def for_ever(ctx):
    ctx.then(for_ever)


def test_the_count_of_runs_is_limited(plain):
    plain.add(note, Once())
    assert len(run_due(plain, max_runs=1)) == 1
    plain.add(for_ever, Once())
    with pytest.raises(RuntimeError, match=r"has made 5 runs, the last of 'for_ever"):
        run_due(plain, max_runs=5)
    assert plain.tasks(status="running") == []


def test_a_task_without_code_is_warned_of_and_left(plain, caplog):
    plain.add("no_such_module:send", Once(), id="lost")
    plain.add(note, Once(), id="found")
    assert outcomes(run_due(plain, "1d")) == [("found", "succeeded")]
    assert "no_such_module" in caplog.text


def posts_to_nobody(ctx):
    ctx.post("nobody", 1)


def test_a_success_that_cannot_be_stored_is_a_failure(client):
    client.add(posts_to_nobody, Once())
    [run] = run_due(client)
    assert run.outcome == "failed"
    assert "nobody" in run.error


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_task_that_spoils_the_transaction_is_named(session, client):
    client.submit(place_order, 1)
    client.using(id="twice").submit(place_order, 1)
    with pytest.raises(actors.StoreError, match=r"(?s)'twice' had failed.*duplicate key"):
        run_due(client, shared={"session": session})


def interrupted():
    raise KeyboardInterrupt


@pytest.mark.usefixtures("_bridge")
def test_ctrl_c_ends_it(plain):
    plain.add(interrupted, Once())
    with pytest.raises(KeyboardInterrupt):
        run_due(plain)


async def interrupts_the_test():
    await anyio.sleep(0.1)  # nothing tells when the calling thread is back in its wait
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    try:
        await anyio.sleep(30)
    finally:
        actors.current().shared["ended"].set()


@pytest.mark.usefixtures("_bridge")
def test_ctrl_c_cancels_an_async_task(plain):
    plain.add(interrupts_the_test, Once())
    with pytest.raises(KeyboardInterrupt):
        run_due(plain, shared={"ended": (ended := threading.Event())})
    assert ended.wait(5)


def test_an_async_session(database):
    url = database.replace("sqlite:", "sqlite+aiosqlite:").replace("ql:", "ql+asyncpg:")

    async def main():
        engine = create_async_engine(url)
        async with AsyncSession(engine) as session:
            client = actors.connect_async(session)
            await client.add(adds_in_a_thread, Once(), id="first")
            runs = await run_due(client, "2h")
            await session.rollback()
            assert await client.tasks() == []
        await engine.dispose()
        return runs

    names = ["first", "second", "third"]
    assert outcomes(asyncio.run(main())) == [(name, "succeeded") for name in names]


async def test_an_async_client_on_trio(tmp_path):
    async with actors.connect_async(f"sqlite:///{tmp_path}/jobs.db") as client:
        await client.add(which_loop, Once())
        await run_due(client)
    assert seen == ["trio"]


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"until": "soon"}, ValueError, "until"),
        ({"until": datetime(2030, 1, 1)}, ValueError, "until"),
        ({"loop": "curio"}, ValueError, "loop"),
        ({"concurrency": 2}, TypeError, "concurrency"),
        ({"max_runs": 0}, ValueError, "max_runs"),
    ],
)
def test_bad_arguments(plain, options, error, text):
    with pytest.raises(error, match=text):
        run_due(plain, **options)


def test_it_needs_a_client():
    with pytest.raises(TypeError, match=r"actors\.connect"):
        run_due("sqlite:///jobs.db")


def add_order(ctx, number: int) -> int:
    ctx.shared["session"].execute(sqlalchemy.text("INSERT INTO orders VALUES (:n)"), {"n": number})
    return number


def weekly_orders(ctx) -> list[int]:
    first = ctx.step(add_order, 1)
    ctx.sleep("7d")
    with contextlib.suppress(TimeoutError):
        ctx.receive("stop", timeout="14d")
    return [first, *ctx.map(add_order, [2, 3])]


def test_a_flow_of_weeks_plays_in_one_call(session, client):
    handle = client.submit(weekly_orders)
    runs = run_due(client, "30d", shared={"session": session})
    assert handle.result() == [1, 2, 3]
    assert runs[-1].finished_at - client.steps(handle.id)[0].started_at >= timedelta(days=21)
    assert sorted(session.scalars(sqlalchemy.text("SELECT id FROM orders"))) == [1, 2, 3]
