import gzip
import os
import subprocess
import sys

import anyio
import pytest

from actors import After, Command, Cron, DailyAt, Every, Once, open_scheduler

pytestmark = pytest.mark.real_time


async def run(command, store=None, **options):
    async with open_scheduler(store=store) as scheduler:
        return await scheduler.wait(await scheduler.add(command, Once(), **options))


@pytest.fixture
def fifo(tmp_path):
    """Its reader sees the end of the file only when every process that holds it is gone."""
    os.mkfifo(path := tmp_path / "fifo")
    return path


async def test_the_exit_status_and_the_output_go_into_the_history(store):
    record = await run(Command("echo out; echo err >&2; exit 3"), store)
    assert (record.outcome, record.error) == ("failed", "ProcessFailed: exit status 3")
    assert record.output == "out\nerr\n"


async def test_a_list_is_not_read_by_a_shell():
    assert (await run(Command(["echo", "$HOME; exit 1"]))).output == "$HOME; exit 1\n"


async def test_cwd_env_and_data_reach_the_command(store, tmp_path):
    command = Command('pwd -P; echo "$A $ACTORS_WHO $ACTORS_TASK_ID"', tmp_path, {"A": "1"})
    record = await run(command, store, id="it", data={"who": "$(exit 1)"})
    assert record.output == f"{tmp_path.resolve()}\n1 $(exit 1) it\n"


async def test_shell_stdin_ok_codes_and_env_file_are_stored_and_used(tmp_path):
    (tmp_path / ".env").write_text("A=hunter2\nB=lost\n")
    command = Command(
        'cat; echo "${A^^} $B"; (exit 24) | true',
        tmp_path,
        {"B": "kept"},
        shell="bash -o pipefail",
        env_file=".env",
        ok_codes=[24],
        stdin="50%\n",
    )
    record = await run(command, f"sqlite:///{tmp_path}/actors.db")
    assert (record.outcome, record.output) == ("succeeded", "50%\nHUNTER2 kept\n")
    assert b"hunter2" not in (tmp_path / "actors.db").read_bytes()


async def test_both_ends_of_a_long_output_are_kept_and_any_bytes_can_be_stored(store):
    record = await run(Command(r"seq 100000; printf 'end \0\377'"), store)
    assert len(record.output) < 21_000
    assert record.output.startswith("1\n2\n3\n")
    assert record.output.endswith("100000\nend \\x00\ufffd")


async def test_a_program_that_does_not_exist_fails_the_attempt():
    assert "FileNotFoundError" in (await run(Command(["no-such-program"]))).error


async def test_a_timeout_ends_the_command_and_keeps_its_last_words():
    record = await run(Command("trap 'echo bye; exit' TERM; sleep 1000 & wait"), timeout=0.5)
    assert record.error.startswith("TaskTimeout")
    assert record.output == "bye\n"


async def test_a_cancel_kills_grandchildren_that_ignore_term(fifo):
    async with open_scheduler() as scheduler:
        command = Command(f"trap '' TERM; (sleep 1000 > {fifo} &); sleep 1000")
        task = await scheduler.add(command, Once())
        async with await anyio.open_file(fifo) as held:
            await scheduler.cancel(task)
            assert await held.read() == ""


def test_the_group_does_not_outlive_a_killed_scheduler(fifo):
    script = f"(timeout 1000 sh -c 'sleep 1000 > {fifo}' &); sleep 1000"
    program = f"from actors import *; run(TaskSpec(Command({script!r}), Once()))"
    with subprocess.Popen([sys.executable, "-c", program]) as scheduler, fifo.open() as held:
        scheduler.kill()
        assert held.read() == ""


async def test_a_command_is_named_for_its_program_and_not_run_again_by_default():
    async with open_scheduler() as scheduler:
        info = await scheduler.get(await scheduler.add(Command("A=1 /bin/back.sh -v"), Every(60)))
        with pytest.raises(ValueError, match="already names other code"):
            await scheduler.add(Command("back.sh --other"), Every(60))
    assert (info.id, info.rerun, info.description) == ("back.sh", False, "A=1 /bin/back.sh -v")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([" "], "empty"),
        ([[]], "empty"),
        ([5], "text for the shell"),
        ([["sleep", 5]], "command must be text"),
        (["a\0b"], "NUL"),
        (["ls", None, {"A": 1}], r"env\['A'\]"),
    ],
)
def test_a_bad_command_is_refused(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Command(*arguments)


@pytest.mark.trio_only
async def test_what_a_command_has_started_gets_a_moment_to_finish(tmp_path):
    script = "exec > >(exec 2>&-; sleep 0.2; gzip > log.gz) 2>&1; seq 1000"
    record = await run(Command(script, tmp_path, shell="bash"))
    assert (record.outcome, record.output) == ("succeeded", None)
    assert len(gzip.decompress((tmp_path / "log.gz").read_bytes()).split()) == 1000


@pytest.mark.trio_only
async def test_a_run_fails_if_its_work_had_to_be_killed_after_it():
    record = await run(Command("sleep 1000 &> /dev/null & printf half"), timeout=1)
    assert (record.outcome, record.output) == ("failed", "half")
    assert "still running in the background 2 s after the exit: sleep" in record.error
    assert record.error.endswith(': set shell = "bash"')


@pytest.mark.trio_only
async def test_work_that_is_left_running_can_still_print(fifo, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    script = f"(cat {gate} && seq 100000 && echo alive > {fifo}) & echo started"
    record = await run(Command(script, leave_running=True))
    assert (record.outcome, record.output) == ("succeeded", "started\n")
    await anyio.Path(gate).write_text("go")
    assert await anyio.Path(fifo).read_text() == "alive\n"


@pytest.mark.trio_only
async def test_shell_among_a_commands_own_variables_chooses_the_shell(tmp_path, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/false")
    (tmp_path / ".env").write_text("SHELL=/bin/bash")
    for given in ({"env": {"SHELL": "/bin/bash"}}, {"env_file": ".env"}):
        assert (await run(Command("false &> log", tmp_path, **given))).outcome == "failed"
    assert (await run(Command("echo $0"))).output == "/bin/sh\n"
    assert (await run(Command("echo $0", env={"SHELL": "bash"}, shell="sh"))).output == "sh\n"


@pytest.mark.trio_only
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
async def test_another_user_has_their_own_groups_and_none_of_our_variables(monkeypatch):
    monkeypatch.setenv("OURS", "private")
    script = 'id; echo "$HOME $LOGNAME $USER [$OURS] $GIVEN"'
    record = await run(Command(script, "/", {"GIVEN": "yes"}, user="daemon"))
    identity = subprocess.check_output(["id", "daemon"], text=True)
    assert record.output == f"{identity}{os.path.expanduser('~daemon')} daemon daemon [] yes\n"
    assert "no user 'no-such-user'" in (await run(Command("id", user="no-such-user"))).error


@pytest.mark.trio_only
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who has left the group")
@pytest.mark.parametrize(
    "script",
    [
        "cd . && timeout 600 {}; true",
        "(timeout 600 {} &); sleep 600",
        "env -i timeout 600 {}; true",
        "setsid {} & wait",
    ],
)
async def test_a_process_does_not_escape_by_leaving_the_group(fifo, script):
    async with open_scheduler() as scheduler:
        command = Command(script.format(f"sh -c 'sleep 600 > {fifo}'"))
        task = await scheduler.add(command, Once())
        async with await anyio.open_file(fifo) as held:
            await scheduler.interrupt(task)
            assert await held.read() == ""


@pytest.mark.trio_only
async def test_a_daemon_is_left_running(fifo):
    record = await run(Command(f"setsid sh -c 'echo alive > {fifo}' > /dev/null 2>&1 &"))
    assert (record.output, await anyio.Path(fifo).read_text()) == (None, "alive\n")


async def test_the_date_is_that_of_the_schedule_also_for_the_tasks_after_it():
    show = Command("echo $ACTORS_SCHEDULED_FOR $ACTORS_SCHEDULED_DATE")
    nightly = Cron("0 12 1 1 *", "America/Denver") | DailyAt("02:00", "Asia/Tokyo")
    async with open_scheduler() as scheduler:
        await scheduler.add(show, nightly, id="first")
        await scheduler.add(show, After("first"), id="second")
        await scheduler.add(show, After("second"), id="third")
        await scheduler.run_now("first", "2020-01-31T17:00Z")
        await scheduler.wait("third")
        outputs = [run.output for run in await scheduler.history()]
    assert outputs == ["2020-02-01T02:00:00+09:00 2020-02-01\n"] * 3


@pytest.mark.trio_only
@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'\xef\xbb\xbfexport B = 1 # one\r\nA="${B} 2"\r\n', "1 2\n"),
        (b"B=1\nexport A = 'ab${B}\\\\ef' # as typed\ntest=${A}", "ab${B}\\\\ef\n"),
        (b"B=1\n\nA='hunter2\n", "line 3 of the env_file"),
        (b"hunter2\n", "line 1 of the env_file"),
        ("A=hunter2".encode("utf-16"), "is not in UTF-8"),
        (b"\n", "is empty"),
        (None, "No such file"),
    ],
)
async def test_an_env_file_is_read_as_typed_or_refused_without_showing_it(tmp_path, content, said):
    if content is not None:
        (tmp_path / ".env").write_bytes(content)
    record = await run(Command("printenv A > seen", tmp_path, env_file=".env"))
    assert said in (record.error or (tmp_path / "seen").read_text())
    assert "hunter2" not in repr(record)
