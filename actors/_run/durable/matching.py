"""Finding the saved step that a call of a replay stands for."""

from collections import Counter
from collections.abc import Callable, Iterable

from actors._db.tables import StepKind, StepRow
from actors._errors import StepMismatch

MAX_STEPS = 100_000


class Matcher:
    """Each saved step is matched once. A call that has none gets a new one."""

    def __init__(self, job: tuple[str, int, int], saved: Iterable[StepRow]) -> None:
        self._job = job
        self._calls = Counter[int]()
        self._unmatched: dict[tuple[str, str], dict[tuple[int, int], StepRow]] = {}
        self._position = self._size = 0
        for step in saved:
            self._unmatched.setdefault((step.kind, step.name), {})[step.digest, step.count] = step
            self._position = max(self._position, step.position)
            self._size += step.children or 1

    @property
    def has_caught_up(self) -> bool:
        return not any(self._unmatched.values())

    def exact(self, kind: str, name: str, digest: int) -> StepRow | None:
        """Equal calls are told apart by count."""
        step = self._unmatched.get((kind, name), {}).pop((digest, self._calls[digest]), None)
        self._calls[digest] += step is not None
        return step

    def sleep(self, fits: Callable[[StepRow], bool]) -> StepRow | None:
        """The first that fits. Its count is its position, since its length may change."""
        sleeps = self._unmatched.get((StepKind.SLEEP, ""), {})
        return next((sleeps.pop(key) for key, step in sleeps.items() if fits(step)), None)

    def refuse_near_miss(self, kind: str, name: str, arguments: str) -> None:
        """For a call of the body's own task. A child that is to start anew does not count."""
        for step in self._unmatched.get((kind, name), {}).values():
            if step.in_body and (step.finished_at or step.pending or not step.children):
                function = name.partition(":")[2]
                raise StepMismatch(
                    f"the {kind} {function} was saved with {step.shown}, but is now called with "
                    f"{arguments}. Move what differs from run to run, such as uuid4() or the time, "
                    "into a step, or undo the change to the code. Then retry the job"
                )

    def new(
        self,
        kind: str,
        name: str,
        digest: int,
        shown: str,
        now: int,
        *,
        in_body: bool,
        size: int = 1,
    ) -> StepRow:
        if self._size + size > MAX_STEPS:
            raise ValueError(
                f"a job can have at most {MAX_STEPS:,} steps and children: hand the rest to "
                "children, or to a follow-up"
            )
        self._size += size
        self._position += 1
        count = self._position if kind == StepKind.SLEEP else self._calls[digest]
        self._calls[digest] += 1
        return StepRow(*self._job, self._position, kind, name, digest, count, in_body, shown, now)
