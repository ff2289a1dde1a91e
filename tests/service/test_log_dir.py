"""Each run's whole output as a file, and the output of an earlier run."""

import os
import stat

import actors
from actors import Command, OnDemand
from tests.service.helpers import NOW


def test_each_run_has_a_private_masked_file_and_can_be_asked_for(site):
    command = 'command = "echo $ACTORS_WORD $DB_PASSWORD; seq 20000"\ndata = { word = "first" }'
    site.write("actors.toml", f'log_dir = "logs"\n[tasks."../a"]\n{command}\n{NOW}')
    site.actors("run", "--once", DB_PASSWORD="hunter2")
    [file] = (site.path / "logs").glob("*/*.log")
    whole = "first ***\n" + "".join(f"{n}\n" for n in range(1, 20001))
    assert file.read_text() == whole
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file, file.parent)] == [0o600, 0o700]

    site.actors("run-now", "../a", "--data", "word=second")
    site.actors("run", "--once")
    key = site.actors("history", "../a").splitlines()[-1].split()[0]
    assert site.actors("logs", "../a", "--run", key).startswith(whole)
    file.unlink()
    kept = site.actors("logs", "../a", "--run", key)
    assert kept.startswith("first ***\n")
    assert "characters are left out" in kept
    assert "has no run" in site.actors("logs", "../a", "--run", f"{key}9", status=1)


def test_a_file_goes_when_its_run_has_left_the_history(site):
    site.write("actors.toml", 'store = "sqlite:///a.db"\nlog_dir = "logs"')
    long_id = "é/" * 60
    with actors.background(**actors.load_config(site.path / "actors.toml")) as scheduler:
        scheduler.add(Command("echo hi"), OnDemand(), id=long_id)
        scheduler.wait(long_id, key=scheduler.run_now(long_id))
    [kept] = (site.path / "logs").rglob("*.log")
    (gone := site.path / "logs/gone").mkdir()
    others = [gone / kept.name, kept.with_name(f"1{kept.name[1:]}".replace("-1.", "-2."))]
    for file in (kept, foreign := kept.with_name("notes.log"), *others):
        file.touch()
        os.utime(file, (0, 0))
    site.actors("run", "--once")
    assert set((site.path / "logs").rglob("*.log")) == {kept, foreign}
    assert not gone.exists()


def test_a_file_that_cannot_be_written_is_reported_and_the_run_goes_on(site):
    site.write("actors.toml", f'[tasks.a]\ncommand = "echo hi"\n{NOW}')
    site.write("logs/a", "A file is in the way of the task's folder.")
    service = site.start("--log-dir", "logs")
    service.wait_for_all("logs: the output of runs cannot be written here", "a succeeded")
    assert "hi\n\n[actors] the file in log_dir ends here" in site.actors("logs", "a")
