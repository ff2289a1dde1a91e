"""The work in the stores to upgrade. The released versions run this module too."""

import trio

import actors
from actors import Every, Once, OnDemand, TaskSpec
from tests.scheduler.helpers import Boom, at, offset, steady
from tests.stores.formats import sample

STANDBY_AT, WRITTEN_AT, RESUMED_AT, END = 25, 60, 100, 900


async def job(ctx, fails=0, hangs=False, fails_for=None, **data):
    """Notes all that it is given. Format 1 had neither mail nor results."""
    given = {name: repr(getattr(ctx, name, None) or None) for name in ("inbox", "results")}
    given |= {"data": repr(dict(ctx.data)), "state": repr(dict(ctx.state))}
    run = {"task": ctx.task_id, "key": ctx.key, "attempt": ctx.attempt}
    ctx.shared["notes"].append(run | given | {"at": offset(ctx.shared["now"]())})
    if hangs and ctx.attempt == 1 and ctx.shared["now"]() <= at(WRITTEN_AT):
        await trio.sleep_forever()
    if ctx.attempt <= fails or (ctx.scheduled_for, ctx.attempt) == (fails_for, 1):
        raise Boom(f"attempt {ctx.attempt}")
    ctx.state["runs"] = ctx.state.get("runs", 0) + 1
    return f"{ctx.task_id} for {offset(ctx.scheduled_for):g}"


async def other_job(ctx, **data):
    return await job(ctx, **data)


def declared():
    edited = TaskSpec(job, Every(400), id="edited", data={"n": 1}, priority=1)
    return [sample.Declared, edited]


async def fill_format_1(scheduler):
    add = scheduler.add
    for group in ("default", "stopped"):
        options = {"group": group}
        await add(job, Once(), id=f"{group}: running", data={"hangs": True}, **options)
        retry = {"data": {"fails": 1}, "retry": steady(1, 150, on=Boom)}
        await add(job, Once(), id=f"{group}: retrying", **retry, **options)
        await add(job, Once(), id=f"{group}: done", **options)
        await add(job, Once(after=200), id=f"{group}: later", **options)
        await add(job, Every(310), id=f"{group}: repeating", **options)
        await add(job, Every(9000), id=f"{group}: asked for", **options)
    await add(job, Every(300), id="paused twice", group="stopped")
    await scheduler.pause("paused twice")
    await add(job, Once(), id="not to rerun", data={"hangs": True}, rerun=False)
    await add(job, Once(), id="out of retries", data={"fails": 9}, retry=steady(2, 140))
    await add(job, Every(20, times=6), id="catches up", catch_up="all", overlap="queue")
    await add(job, Once(after=30), id="missed", catch_up="skip")
    await add(job, Once(after=300), id="not missed", catch_up="skip")
    await add(job, Once(at(-500)), id="was late already", catch_up="skip", enabled=False)
    await add(job, Once(after=30), id="too late", max_late=10)
    await add(job, Once(after=30), id="Zoë's \U0001f600 %s ?", data={"text": "é\U0001f600\\'"})
    for name in ("cancelled", "replaced", "moved", "interrupted"):
        await add(job, Once(), id=name, data={"hangs": True})
    for priority in (1, 3, 2):
        await add(job, Once(after=30), id=f"priority {priority}", priority=priority)


async def leave_format_1(scheduler):
    await scheduler.pause_group("stopped")
    await scheduler.run_now("default: asked for")
    await scheduler.run_now("stopped: asked for")
    await scheduler.reschedule("moved", Once(at(250)))


async def fill_format_2(scheduler):
    add, after, kept = scheduler.add, actors.After, {"keep_result": True}
    for name, schedule, data in [
        ("done", Once(), {}),
        ("failed", Once(), {"fails": 1}),
        ("running", Once(), {"hangs": True}),
        ("later", Once(after=200), {}),
        ("cancelled", Once(after=200), {}),
    ]:
        await scheduler.using(schedule, id=f"call: {name}").submit(job, **data)
    await scheduler.cancel("call: cancelled")
    await add(job, Once(), id="old data", data={"hangs": True, "n": 1})
    await add(job, Once(), id="old code", data={"hangs": True, "n": 1})
    await add(job, Every(9000, start=at(-(10**6))), id="backfill", **kept)
    await add(job, Every(9000, start=at(-(10**6))), id="backfill while paused", enabled=False)
    await add(job, OnDemand(), id="own data", data={"n": 1})
    await add(job, OnDemand(), id="overdue", overdue_after=500)

    rate, alone = actors.Limit("rate", rate="2/200s", per="n"), actors.Limit("one", concurrency=1)
    for number in range(5):
        await add(job, Once(after=number), id=f"rate {number}", limit=rate, data={"n": 1})
    await add(job, Once(), id="holds a place", limit=alone, data={"hangs": True})
    await add(job, Once(after=1), id="parked", limit=alone)

    for name, data in [("running", {"hangs": True}), ("failed", {"fails": 1}), ("quiet", {})]:
        schedule = actors.OnMail(quiet=300 if name == "quiet" else 1)
        await add(job, schedule, id=f"mail: {name}", data=data)
        for letter in ("dropped", {"n": 1}, "é"):
            await scheduler.post(f"mail: {name}", letter)
        await scheduler.clear_mail(f"mail: {name}", 1)

    await add(job, after("call: done", "call: running", "call: later"), id="half", **kept)
    await add(job, after("half"), id="after half")
    await add(job, after("call: done", "call: failed"), id="skipped")
    await add(job, after("call: failed", "call: later", always=True), id="always")
    await add(
        job, after("call: done"), id="follower: retrying", data={"fails": 1}, retry=steady(1, 150)
    )
    twice = {"start": at(10), "times": 2}
    await add(job, Every(400, **twice), id="quick", **kept)
    await add(job, Every(400, **twice), id="slow", data={"hangs": True}, **kept)
    await add(job, Every(400, start=at(12), times=2), id="offset", **kept)
    await add(job, Every(400, **twice), id="broken", data={"fails_for": at(10)}, **kept)
    await add(job, after("quick", "slow"), id="both")
    await add(job, after("offset", "slow", within=5), id="near")
    await add(job, after("quick", "offset", within=5), id="near: running", data={"hangs": True})
    await add(job, after("quick", "broken"), id="repaired")
    await add(job, after("quick", "call: later"), id="held")
    await add(job, after("quick", "call: failed"), id="held by a failure")


async def leave_format_2(scheduler):
    await scheduler.edit("edited", Every(350), data={"n": 2}, priority=5)
    await scheduler.add(job, Once(after=300), id="old data", data={"n": 2})
    await scheduler.add(other_job, Once(after=300), id="old code", data={"n": 2})
    await scheduler.backfill("backfill", at(-(10**6)), at(0))
    await scheduler.backfill("backfill while paused", at(-500_000), at(0))
    await scheduler.run_now("own data", at(7), data={"n": 2})
    await scheduler.post("mail: running", "came meanwhile")


def leave_last(client):
    """The node is killed before these runs hear that they are to end."""
    client.cancel("cancelled")
    client.cancel("replaced")
    client.add(job, Once(at(160)), id="replaced", data={"n": 2})
    client.interrupt("interrupted")


async def go_on(lab, number):
    """Let the work go on, steer it on the way, and return the runs and alerts that there were."""
    lab.shared["now"] = lab.clock.now
    lab.clock.jump(RESUMED_AT)
    async with lab.open(tasks=declared(), lease=900, **lab_options(number)) as scheduler:
        await lab.until(320)
        await scheduler.resume_group("stopped")
        await scheduler.resume("was late already")
        await scheduler.reschedule("stopped: done", Once())
        if number > 1:
            for task_id in ("call: failed", "mail: failed", "broken"):
                assert await scheduler.retry_now(task_id)
            await lab.until(500)
            await scheduler.reset("edited")
        await lab.until(END)
    return lab.notes


def lab_options(number):
    """The tests replace the sending of alerts, so nothing goes to these addresses."""
    targets = {"alerts": ["json://127.0.0.1/first", "json://127.0.0.1/second"]}
    return {"keep": "999d", "concurrency": 100, "poll": 60} | (targets if number > 1 else {})


def alert_sender(notes, *, second_is_down):
    """It takes the place of `Target.send`, to which format 2 also passed the task's id."""

    def send(target, *arguments):
        alert, first = arguments[-1], repr(target).startswith("URL 1")
        task_id = arguments[0] if len(arguments) > 1 else alert.task_id
        notes.append({"task": task_id, "alert": str(alert.kind), "first": first})
        return first or not second_is_down

    return send


def describe(client):
    """All that a client can read, in a form that two versions can compare."""
    tasks, cursor = client.tasks(limit=None), client.history(limit=5).next
    seen = {f"task {task.id}": fields(task) for task in tasks}
    seen |= {f"run {n}": fields(run) for n, run in enumerate(client.history(limit=None))}
    seen["page"] = {"cursor": cursor, "ids": _ids(client.history(limit=5, cursor=cursor))}
    seen["groups"] = {group.name: group.paused for group in client.groups()}
    if "task half" in seen:
        dropped = client.history(limit=None, dropped=True)
        seen |= {f"record {n}": fields(run) for n, run in enumerate(dropped)}
        calls = [f"call: {name}" for name in ("done", "failed", "running", "later", "cancelled")]
        seen["results"] = {each: _result(client, each) for each in calls}
        seen["results"]["by key"] = _result(client, "quick", client.history("quick")[-1].key)
    return seen


def _ids(runs):
    return [run.task_id for run in runs]


def _result(client, task_id, key=None):
    try:
        return client.result(task_id, key, timeout=0)
    except (actors.TaskFailed, TimeoutError) as error:
        return repr(error)


def fields(value):
    return {field.name: repr(getattr(value, field.name)) for field in value.__attrs_attrs__}
