"""Random posts, failures and steering, against a list of the letters that wait."""

import itertools

import anyio

from actors import Every, Limit, OnMail
from tests.scheduler.counting import rows_left
from tests.scheduler.helpers import Boom, steady


class Box:
    def __init__(self):
        self.waiting, self.consumed, self.inboxes = [], [], {}
        self.running = self.retries = 0
        self.retrying, self.passing = set(), set()


class Office:
    def __init__(self, rng):
        self.rng, self.numbers = rng, itertools.count()
        self.boxes = {name: Box() for name in "abc"}
        self.faults, self.is_reliable = [], False

    def expect(self, holds, *facts):
        if not holds:
            self.faults.append(repr(facts))


async def read(ctx):
    office = ctx.shared["office"]
    box, rng = office.boxes[ctx.task_id], office.rng
    box.running += 1
    try:
        office.expect(box.running == 1, "overlap", ctx.task_id)
        office.expect(ctx.state.get("seen", []) == box.consumed, ctx.state, box.consumed)
        box.retrying.discard(ctx.key)
        waited = box.inboxes.setdefault(ctx.key, list(box.waiting))
        if box.retrying:  # A run that passes a pause leaves the letters to a retry that is held.
            box.passing.add(ctx.key)
        await anyio.sleep(rng.uniform(0.1, 2))
    finally:
        box.running -= 1
    fate = "read" if office.is_reliable else rng.choice(["read", "send", "send", "fail", "ignore"])
    if fate == "ignore":
        return
    inbox = list(ctx.inbox)
    if inbox or ctx.key not in box.passing:
        office.expect(inbox == [each for each in waited if each in box.waiting], inbox, waited)
    office.expect(inbox == box.waiting[: len(inbox)], inbox, box.waiting)
    ctx.state["seen"] = box.consumed + inbox
    if fate != "read":
        ctx.post(receiver := rng.choice("abc"), letter := next(office.numbers))
        if fate == "fail":
            if ctx.attempt <= box.retries:
                box.retrying.add(ctx.key)
            raise Boom
        office.boxes[receiver].waiting.append(letter)
    box.consumed += inbox
    del box.waiting[: len(inbox)]


async def test_each_letter_takes_effect_once_and_in_order(lab, rng):
    office = lab.shared["office"] = Office(rng)
    schedules = [OnMail(), OnMail(quiet=1.5, max_wait=4), OnMail() | Every(7.3)]
    async with lab.open(concurrency=rng.choice([1, 5]), keep=5, keep_failed=50) as scheduler:
        for name, box in office.boxes.items():
            box.retries = rng.randint(0, 2)
            options = {"retry": steady(box.retries), "overlap": rng.choice(["skip", "queue"])}
            limit = rng.choice([None, Limit("one", concurrency=1)])
            await scheduler.add(read, rng.choice(schedules), id=name, limit=limit, **options)
        for _ in range(60):
            box = office.boxes[name := rng.choice("abc")]
            verbs = ["pause", "resume", "resume", "run_now", "retry_now", "interrupt"]
            match rng.choice(["post"] * 6 + ["clear", "edit", *verbs]):
                case "post":
                    box.waiting.append(letter := next(office.numbers))
                    await scheduler.post(name, letter)
                case "clear":
                    if not box.running and (await scheduler.get(name)).status == "waiting":
                        del box.waiting[: await scheduler.clear_mail(name, 1)]
                case "edit":
                    await scheduler.edit(name, priority=rng.randrange(3))
                case verb:
                    await getattr(scheduler, verb)(name)
            await lab.until(lab.now + rng.uniform(0.01, 1.5))
            assert office.faults == []
            assert (await scheduler.get(name)).mail == len(box.waiting)
        office.is_reliable = True
        for name, box in office.boxes.items():
            await scheduler.resume(name)
            await lab.until(lab.now + 0.01)
            box.waiting.append(letter := next(office.numbers))
            await scheduler.post(name, letter)
        await lab.until(lab.now + 40)
        assert office.faults == []
        for name, box in office.boxes.items():
            info = await scheduler.get(name)
            assert (box.waiting, info.mail, info.state["seen"]) == ([], 0, box.consumed)
            await scheduler.post(name, next(office.numbers))
            box.waiting.append(None)
            await scheduler.cancel(name)
        await lab.until(lab.now + 200)
        assert await rows_left(scheduler) == {}
