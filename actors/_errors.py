"""The exceptions that the library raises, and `Snooze`, which tasks raise."""

from typing import TYPE_CHECKING

from actors._values import Duration, duration

if TYPE_CHECKING:
    import actors  # `RunRecord` is named through the package, since its module is a layer higher.


class ActorsError(Exception):
    """The base of the library's own errors."""


class UnknownTask(ActorsError, LookupError):
    """No task has this id."""

    def __init__(self, task_id: str) -> None:
        super().__init__(task_id)
        self.task_id = task_id

    def __str__(self) -> str:
        return f"there is no task with the id {self.task_id!r}"


class SchedulerClosed(ActorsError):
    """The scheduler has shut down."""

    def __init__(self, message: str = "the scheduler has shut down") -> None:
        super().__init__(message)


class TaskTimeout(ActorsError, TimeoutError):
    """An attempt ran past its task's `timeout`."""


class ProcessFailed(ActorsError):
    """A command or a task's process ended badly. A negative `status` is the signal it died of."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


class TaskFailed(ActorsError):
    """A job has ended without a result. `record` is its last run, if it had one."""

    def __init__(self, message: str, record: "actors.RunRecord | None" = None) -> None:
        super().__init__(message)
        self.record = record


class UnstorableResult(ActorsError):
    """A run has returned a value that cannot be kept."""


class StepMismatch(ActorsError):
    """A replay has called a step with other arguments than those that were saved."""


class MailboxFull(ActorsError):
    """Too many messages are waiting for one task."""


class StoreError(ActorsError):
    """The store cannot be opened, read or written."""


def leaves(error: BaseException) -> list[BaseException]:
    """The errors in a group, however deeply it is nested, or else the error itself."""
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [leaf for member in error.exceptions for leaf in leaves(member)]


def chain_of(error: BaseException | None) -> list[BaseException]:
    """The error, its causes and contexts, and the members of any group among them."""
    pending, found = [error], dict[int, BaseException]()
    while pending:
        if (current := pending.pop()) is not None and id(current) not in found:
            found[id(current)] = current
            pending += current.__cause__, current.__context__
            pending += current.exceptions if isinstance(current, BaseExceptionGroup) else ()
    return list(found.values())


class Snooze(Exception):
    """Raise this in a task to put the job off for `delay`.

    A snooze uses up no retry, and the task keeps its instance.
    """

    def __init__(self, delay: Duration) -> None:
        self.delay = duration(delay, "Snooze's delay", zero=True)
        super().__init__(self.delay)
