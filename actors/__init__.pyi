from ._api.async_client import AsyncClient as AsyncClient, connect_async as connect_async
from ._api.blocking import BlockingHandle as BlockingHandle
from ._api.client import Client as Client, connect as connect
from ._api.copying import copy_store as copy_store
from ._api.opening import background as background, open_scheduler as open_scheduler, run as run
from ._api.scheduler import BlockingScheduler as BlockingScheduler, Scheduler as Scheduler
from ._api.submitting import Handle as Handle
from ._clock import Clock as Clock
from ._errors import (
    ActorsError as ActorsError,
    MailboxFull as MailboxFull,
    ProcessFailed as ProcessFailed,
    SchedulerClosed as SchedulerClosed,
    Snooze as Snooze,
    StepMismatch as StepMismatch,
    StoreError as StoreError,
    TaskFailed as TaskFailed,
    TaskTimeout as TaskTimeout,
    UnknownTask as UnknownTask,
)
from ._model.enums import (
    Dropped as Dropped,
    EventKind as EventKind,
    Outcome as Outcome,
    Status as Status,
)
from ._model.reports import (
    Activity as Activity,
    ErrorGroup as ErrorGroup,
    Event as Event,
    GroupInfo as GroupInfo,
    JobInfo as JobInfo,
    LimitUse as LimitUse,
    Load as Load,
    NodeInfo as NodeInfo,
    Page as Page,
    Pipeline as Pipeline,
    PipelineStep as PipelineStep,
    Progress as Progress,
    QueueInfo as QueueInfo,
    RunRecord as RunRecord,
    Stats as Stats,
    StepRecord as StepRecord,
    TaskInfo as TaskInfo,
    TreeNode as TreeNode,
    WaitingLetter as WaitingLetter,
)
from ._node.settings import Group as Group, Pool as Pool
from ._node.subscribers import EventStream as EventStream
from ._schedules import (
    After as After,
    Calendar as Calendar,
    Cron as Cron,
    DailyAt as DailyAt,
    Dates as Dates,
    DaysOfWeek as DaysOfWeek,
    Every as Every,
    Holidays as Holidays,
    Hours as Hours,
    Once as Once,
    OnDemand as OnDemand,
    OnMail as OnMail,
    Schedule as Schedule,
)
from ._service.embedding import load_config as load_config, load_folder as load_folder
from ._tasks.command import Command as Command
from ._tasks.context import Context as Context
from ._tasks.current import current as current
from ._tasks.decorator import task as task
from ._tasks.limit import Limit as Limit
from ._tasks.policies import CatchUp as CatchUp, IfExists as IfExists, Overlap as Overlap
from ._tasks.retry import Retry as Retry
from ._tasks.spec import TaskSpec as TaskSpec
from ._tasks.stored import stored as stored
from ._tasks.task import Task as Task
from .core import Strategy as Strategy, TooManyRestarts as TooManyRestarts
