"""The durable calls of one run. Each returns what an earlier run has saved, or else saves it."""

import random
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NoReturn

import trio
from msgspec.structs import replace

from actors._codec.addition import dump_addition
from actors._codec.typed import dump_result, load_result, rebuild_result
from actors._db.session import WriteRefused
from actors._db.tables import StepKind, StepRow
from actors._engine.children import CollectResults, StartChildren
from actors._engine.routes import digest
from actors._engine.runs import Lease, Run
from actors._engine.steps import Receive, SaveSteps, StepChange, StepReport, key_of
from actors._errors import Snooze, StepMismatch, UnstorableResult, chain_of
from actors._model.times import micros, span
from actors._run.durable.errors import dump_step_error, error_of
from actors._run.durable.link import Link
from actors._run.durable.matching import (
    MAX_STEPS,
    Invocation,
    Invocations,
    Matcher,
    digest_of,
    shown,
)
from actors._run.durable.step import StepAttempt
from actors._run.durable.waits import Waiting, Waits
from actors._run.errors import explained, own_error
from actors._run.host import Host
from actors._run.tracing import current_trace, with_trace
from actors._schedules import Once
from actors._tasks.addresses import actor_of
from actors._tasks.code import Code
from actors._tasks.context import Context
from actors._tasks.durable import Origin
from actors._tasks.names import stored_name
from actors._tasks.retry import retry_delay
from actors._tasks.spec import Addition, default_id_of, unique_id

MAX_SAVED_LENGTH = 256 * 2**20
"""The limit for all results of one job's steps together, since each replay reads them all."""

ADDS_PER_CHECKPOINT = 200

_NOW = Once()


class Journal:
    """Has a method for each kind of durable call. All but `undo` must be called from trio."""

    def __init__(self, host: Host, run: Run, ctx: Context, link: Link, instance: object) -> None:
        saved = run.saved.steps if run.saved else ()
        self._host, self._run, self._ctx, self._link = host, run, ctx, link
        self._lease = Lease(*key_of(run), run.claim, None)
        self._invocations = Invocations(host.shared, instance)
        self._matcher = Matcher(key_of(run), saved)
        self._length = sum(len(step.result or "") for step in saved)
        self._only_replays = run.only_replays
        self._unsaved: dict[int, StepRow] = {}
        self._under_way: set[int] = set()  # The positions of the steps that are being saved.
        # The errors raised into the body, by their `id`, each with the position of its step.
        self._raised: dict[int, tuple[BaseException, int]] = {}
        self._mismatch: StepMismatch | None = None
        self._mismatched_calls: Sequence[int] = ()  # A retry starts these calls' children again.
        self._matching = threading.Lock()
        self._awaited: set[int] = set()  # The positions of the calls whose children it waits for.
        self.waits = Waits(link)
        self.interrupted: list[Origin] = []  # The calls that were cancelled.
        self.on_caught_up: Callable[[], None] = lambda: None

    @property
    def has_caught_up(self) -> bool:
        return self._matcher.has_caught_up

    # The end of the run

    @property
    def ending(self) -> BaseException | None:
        """The mismatch or the wait that has ended the run, even if the body has caught it."""
        return self._mismatch or (Waiting() if self.waits.unwound_for else None)

    def raise_if_over(self) -> None:
        if ending := self.ending:
            raise ending

    def step_report(self, error: BaseException | None) -> StepReport:
        """Summarise the run for the store. The steps that caused `error` are to run again."""
        forgotten = {self._raised[id(e)][1] for e in chain_of(error) if id(e) in self._raised}
        return StepReport(
            unsaved=list(self._unsaved.values()),
            waits=() if self._mismatch else self.waits.unwound_for,
            forgotten=self._mismatched_calls if self._mismatch else forgotten,
            mismatched=self._mismatch is not None,
            cut_short=any(origin.has_outcome for origin in self.interrupted),
            caught_up=self.has_caught_up,
            awaits_children=bool(self._awaited),
            received=self._ctx._has_received,
            trace=current_trace(),
        )

    # Steps

    async def step(
        self, origin: Origin, function: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        call = self._invocations.step(function, args, kwargs)
        step = self._match(origin, StepKind.STEP, call.code.name, call.text)
        await self._begin(origin, step)
        while step.finished_at is None:
            await self._wait_until_due(step)
            await self._try(origin, step, call)
        return self._outcome_of(step, call.code)

    async def _try(self, origin: Origin, step: StepRow, call: Invocation) -> None:
        run = StepAttempt(self._host, self._ctx, self._key_of(step), call, self._run.actors)
        try:
            returned = await run.run(origin.thread)
        except Exception as raised:
            error = explained(own_error(raised), self._host.executor.loop)
            if (
                isinstance(error, Snooze)
                or self._ctx._cancelled
                or not isinstance(error, Exception)
            ):
                raise
            delay = retry_delay(run.options.retry, step.tries, error, random.uniform(-1, 1))
            step.tries += 1
            if delay is not None:
                step.due_at = self._link.now() + span(delay)
                await self._save(step)
                return
            await self._fail(step, error)
        try:
            step.result, step.finished_at = self._dump(returned, call.code), self._link.now()
            origin.has_outcome = True
            await self._save(step)
        # The failure is saved, or each replay would run the step again.
        except UnstorableResult as error:
            await self._fail(step, error)

    async def _fail(self, step: StepRow, error: Exception) -> NoReturn:
        step.result, step.error, step.finished_at = None, dump_step_error(error), self._link.now()
        await self._save(step)
        raise self._noted(error, step) from error.__cause__

    def _dump(self, returned: object, code: Code) -> str:
        try:
            text = dump_result(returned, code.target)
            if self._length + len(text) > MAX_SAVED_LENGTH:
                raise ValueError("the results of a job's steps can have at most 256 MiB together")
        except Exception as error:
            raise UnstorableResult(f"the step {code.short_name} has run, but {error}") from None
        self._length += len(text)
        return text

    # Sleeps and letters

    async def sleep(self, origin: Origin, end: timedelta | datetime) -> None:
        """Sleep until `end`.

        Branches are replayed in any order, so each prefers a saved sleep of the same length.
        """
        match, wanted = self._matcher.sleep, digest(str(end))
        step = match(
            lambda s: s.in_body if origin.in_body else not s.in_body and s.digest == wanted
        )
        if step is None and not (origin.in_body or self._matcher.has_caught_up):
            while not (self._matcher.has_caught_up or await self.waits.is_quiet()):
                pass  # A branch that is still replaying may yet ask for its own sleep.
            step = match(lambda s: not s.in_body)
        if step is None:
            step = self._matcher.new(
                StepKind.SLEEP, "", wanted, "", self._link.now(), in_body=origin.in_body
            )
            step.due_at = step.started_at + span(end) if isinstance(end, timedelta) else micros(end)
        await self._begin(origin, step)
        if step.finished_at is None:
            self._unsaved[step.position] = replace(step)
            await self._wait_until_due(step)
            step.finished_at = self._link.now()
            self._unsaved[step.position] = replace(step)

    async def _wait_until_due(self, step: StepRow) -> None:
        while step.due_at is not None and step.due_at > self._link.now():
            await self.waits.park(step, self.waits.seen)

    async def receive(self, origin: Origin, topic: str, timeout: timedelta | None) -> object:
        step = self._match(origin, StepKind.RECEIVE, topic, "")
        if step.due_at is None and timeout is not None:
            step.due_at = step.started_at + span(timeout)
        await self._begin(origin, step)
        while step.finished_at is None:
            seen = self.waits.seen
            if (step := await self._ask(Receive, step)).finished_at is None:
                await self.waits.park(step, seen)
        if step.result is None:
            raise TimeoutError(
                f"no letter{f' with the topic {topic!r}' * bool(topic)} came in time"
            )
        return load_result(step.result)

    # Children and undos

    async def call(
        self, origin: Origin, task: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        self._refuse_held(task, own=True)
        call = self._invocations.child(task, args, kwargs)
        step = self._match(origin, StepKind.CALL, call.code.name, call.text)
        return self._outcome_of(await self._children(origin, step, [call]), call.code)

    async def map(self, origin: Origin, task: Any, items: Iterable[object]) -> list[object]:
        self._refuse_held(task, own=True)
        calls = []
        for item in items:
            calls.append(self._invocations.child(task, [item], {}))
            if len(calls) > MAX_STEPS:
                break
            if not len(calls) % ADDS_PER_CHECKPOINT:
                await trio.lowlevel.checkpoint()
        if not calls:
            return []
        code, text = calls[0].code, f"[{', '.join(call.text for call in calls)}]"
        step = self._match(origin, StepKind.MAP, code.name, text, len(calls))
        step = await self._children(origin, step, calls)
        if step.error is not None:
            raise self._noted(error_of(step), step)
        texts: list[str | None] = []
        while len(texts) < len(calls):
            texts += await self._ask(CollectResults, step.position, len(texts))
        return [self._rebuilt(each, code) for each in texts]

    async def _children(
        self, origin: Origin, step: StepRow, calls: Sequence[Invocation]
    ) -> StepRow:
        await self._begin(origin, step)
        self._awaited.add(step.position)
        additions = []
        for item, call in enumerate(calls if step.finished_at is None and not step.pending else ()):
            additions.append(self._addition(step, item, call))
            if not (item + 1) % ADDS_PER_CHECKPOINT:
                await trio.lowlevel.checkpoint()
        while step.finished_at is None:
            seen = self.waits.seen
            step, additions = await self._ask(StartChildren, step, additions), []
            if step.finished_at is None:
                await self.waits.park(step, seen)
        self._awaited.remove(step.position)
        origin.has_outcome = True
        if step.error is not None and isinstance(error := error_of(step), StepMismatch):
            self._mismatch, self._mismatched_calls = error, [step.position]
            raise error
        return step

    def undo(
        self, origin: Origin, task: Any, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> None:
        self.raise_if_over()
        self._refuse_held(task, own=False)  # A job lets go of its own actor before its undos.
        call = self._invocations.child(task, args, kwargs)
        if not call.code.is_command:
            stored_name(call.code.target)  # Any node may have to find it, weeks from now.
        step = self._match(origin, StepKind.UNDO, call.code.name, call.text)
        if step.addition is None:
            step.addition = dump_addition(self._addition(step, 0, call))
            self._unsaved[step.position] = step

    def _refuse_held(self, task: object, *, own: bool) -> None:
        if (actor := actor_of(task)) in (self._run.actors if own else self._run.held):
            raise RuntimeError(
                f"{task!r} would never start, since this job or an ancestor holds {actor!r} until "
                "it ends: call the method on self, or use ctx.then"
            )

    def _addition(self, step: StepRow, item: int, call: Invocation) -> Addition:
        stem = default_id_of(call.code, actor_of(call.task))
        name = unique_id(stem, f"{digest(f'{self._key_of(step)} {item}'):016x}")
        options: Any = {"id": name, "data": call.data, "keep_result": step.kind != StepKind.UNDO}
        addition = self._host.intake.take(call.task, _NOW, options, submitted=True)
        addition.headers = with_trace(addition.headers)
        return addition

    # What all kinds share

    def _match(self, origin: Origin, kind: str, name: str, text: str, size: int = 1) -> StepRow:
        with self._matching:
            return self._find_or_add(origin, kind, name, text, size)

    def _find_or_add(self, origin: Origin, kind: str, name: str, text: str, size: int) -> StepRow:
        wanted, matcher = digest_of(kind, name, text), self._matcher
        if (step := matcher.exact(kind, name, wanted)) is not None:
            return step
        if origin.in_body and kind != StepKind.RECEIVE:
            try:
                matcher.refuse_near_miss(kind, name, shown(text))
            except StepMismatch as mismatch:
                self._mismatch = mismatch
                raise
        now = self._link.now()
        return matcher.new(kind, name, wanted, shown(text), now, in_body=origin.in_body, size=size)

    async def _begin(self, origin: Origin, step: StepRow) -> None:
        """Begin a call. A replay that only finds undos stops at the first unfinished one."""
        if self._only_replays and self.has_caught_up:
            self.on_caught_up()
        while self._only_replays and step.finished_at is None:
            await self.waits.park(replace(step, due_at=None), self.waits.seen)
        if step.finished_at is not None:
            origin.has_outcome = True
            await trio.lowlevel.checkpoint()

    def _key_of(self, step: StepRow) -> str:
        generation = self._run.saved.generation if self._run.saved else 0
        return f"{self._run.key}/{generation}.{step.digest:x}.{step.count}"

    def _outcome_of(self, step: StepRow, code: Code) -> object:
        if step.error is not None:
            raise self._noted(error_of(step), step)
        return self._rebuilt(step.result, code)

    def _rebuilt(self, text: str | None, code: Code) -> object:
        if text is None or code.is_command:
            return None
        try:
            return rebuild_result(text, code.target.run if code.is_class else code.target)
        except TypeError as error:  # A changed annotation is no cause to undo.
            self._mismatch = StepMismatch(
                f"the saved result of {code.short_name} no longer fits: {error}"
            )
            raise self._mismatch from None

    def _noted(self, error: BaseException, step: StepRow) -> BaseException:
        """Remember which step an error came from, in case it ends the attempt."""
        self._raised[id(error)] = error, step.position
        return error

    async def _save(self, step: StepRow) -> None:
        self._unsaved[step.position] = replace(step)
        try:
            await self._ask(SaveSteps)
        except WriteRefused as error:
            del self._unsaved[step.position]
            name = step.name.partition(":")[2]
            raise UnstorableResult(
                f"the step {name} has run, but the store refuses it: {error}"
            ) from None

    async def _ask(self, request: Callable[..., StepChange], *details: object) -> Any:
        """Send a request to the store, together with all unsaved steps.

        If the request is cancelled, those steps are saved with the run's result.
        """
        carried = {
            at: step for at, step in list(self._unsaved.items()) if at not in self._under_way
        }
        self._under_way |= carried.keys()
        try:
            answer = await self._link.ask(
                request(self._run.task_id, self._lease, list(carried.values()), *details)
            )
        finally:
            self._under_way -= carried.keys()
        for at, step in carried.items():
            if self._unsaved.get(at) is step:
                del self._unsaved[at]
        return answer
