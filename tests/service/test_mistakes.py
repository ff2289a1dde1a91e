"""Bad input. `Site` fails any test in which the command prints a traceback of ours."""

import pytest

from tests.service.helpers import task

TASK_FILES = {
    "def (": "1: SyntaxError",
    "import sys\nsys.exit(3)": "2: SystemExit: 3",
    "import helper": "1: ZeroDivisionError: division by zero (at schedules/helper.py:1)",
    "raise ValueError('\\x1b[2J')": "1: ValueError: \\x1b[2J",
    task("Cron", schedule="Every('often')"): "4: ValueError",
    task("Text", schedule="'* * * * *'"): "3: Text: schedule must be a schedule",
    task("Misspelt", priorty=1): "3: Misspelt: Misspelt.priorty is not an option",
    task("Unstorable", data={"set": {1}}): "3: the task 'Unstorable'",
}

TASK_TABLES = {
    'comand = "x"\nevery = 5': ".comand: unknown key. Did you mean 'command'?",
    'command = "x"\ninterval = 5': ".interval: unknown key. Did you mean 'every'?",
    'command = "x"\nevery = 5\nstore = "x"': ".store: unknown key. If it is the scheduler's",
    'command = "x"': ": it needs one of cron, every",
    'command = "x"\nevery = 5\ncron = "@daily"': ": it has every and cron",
    "command = 5\nevery = 5": ".command: command must be text",
    'command = "x"\ncron = "61 * * * *"': ".cron: ",
    'command = "x"\ncron = "0 0 30 2 *"': "': Cron(",
    'command = "x"\ncron = "@daily"\nspread = true': ".spread: this has no effect with cron",
    'command = "x"\ncron = "@daily"\ntz = "Europe/Berln"': ".tz: ",
    'command = "x"\nonce = 2090-01-01T00:00:00': ".once: once has no time zone",
    'command = "x"\nevery = 5\nenabled = "false"': ".enabled: enabled must be true or false",
    'command = "x"\nevery = 5\nretry = 3.9': ".retry: retry must be a count or a table",
    'command = "x"\nevery = 5\nretry = { retrys = 3 }': ".retry: unknown key 'retrys'",
    'command = "x"\nevery = 5\nonly = "nights"': ".only: there is no [calendars.nights]",
    'command = "x"\nevery = 5\non_give_up = "./page-me"': ".on_give_up: write { command",
    'command = "x"\nafter = "t0"': "': it comes after 't0', which could not be declared",
    'command = "x"\nafter = []': ".after: the list is empty",
    'command = "x"\nafter = "Godo"': "': it comes after 'Godo', but no task has that id. Did you",
    'command = "x"\nafter = "Good"\ncron = "@daily"': ": it has after and cron",
    'command = "x"\nevery = 5\nwithin = 5': ".within: this has no effect with every",
    'command = "x"\non_mail = true': ".on_mail: a command takes no mail",
    'task = "os:getpid"\non_mail = "5s"': ".on_mail: write true, or a table",
    'command = "x"\nevery = 5\nlimit = 2': ".limit: write a table such as",
    'command = "x"\nevery = 5\nlimit = { rate = "1/s" }': ".limit: it needs a name",
    'command = "x"\nevery = 5\nlimit = { name = "a", rate = "fast" }': ".limit: rate must be",
    'task = "no.such:Thing"\nevery = 5': "': cannot import 'no.such:Thing'",
}


def test_check_reports_every_mistake_at_once_and_runs_nothing(site):
    expected = [
        "actors.toml: concurency: unknown key. Did you mean 'concurrency'?",
        "actors.toml: grace: grace must be",
        "actors.toml: plugins: cannot import 'no_such:plugin'",
        "actors.toml: except_groups: the group 'a' is in both",
        "actors.toml: groups.nightly.strategy: strategy must be",
        "actors.toml: the id 'Good' is taken by schedules/schedule_good.py:3",
    ]
    config = 'concurency = 2\ngrace = "soon"\nplugins = ["no_such:plugin"]\n'
    config += 'only_groups = ["a"]\nexcept_groups = "a, b"\n'
    config += '[groups.nightly]\nstrategy = "all"\n[tasks.Good]\ncommand = "touch ran"\nevery = 1\n'
    for number, (table, message) in enumerate(TASK_TABLES.items()):
        config += f"[tasks.t{number}]\n{table}\n"
        expected.append(f"t{number}{message}")
    site.write("actors.toml", config)
    site.write("schedules/helper.py", "1 / 0")
    site.write("schedules/schedule_good.py", task("Good", "open('ran', 'w')"))
    for number, (source, message) in enumerate(TASK_FILES.items()):
        site.write(f"schedules/schedule_{number}.py", source)
        expected.append(f"schedules/schedule_{number}.py:{message}")

    output = site.actors("check", status=1)
    assert [message for message in expected if message not in output] == [], output
    assert f"1 task, {len(expected)} problems" in output
    assert {path.name for path in site.path.iterdir()} == {"actors.toml", "schedules"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (b"concurrency = \n", "actors.toml: this is not valid TOML: Invalid value (at line 1"),
        ("keep = '1d'".encode("utf-16"), "actors.toml: this file is not in UTF-8"),
        (b"[[groups]]\nwithin = 5", "groups: write one table for each, such as [groups.NAME]"),
        (b"folder = 'gone'", "gone: this folder does not exist"),
        (b"setup = 'os:getenv'", "setup: os:getenv failed: TypeError"),
        (b"store = 'jobs.db'", "actors.toml: store: store must be"),
    ],
)
def test_a_bad_config_keeps_the_service_from_starting(site, config, message):
    site.write("actors.toml", config)
    assert message in site.actors("run", status=1)
    assert not (site.path / "actors.db").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run", 1, "nothing to run"),
        ("check", 1, "nothing to run"),
        ("run nowhere", 1, "nowhere: this folder does not exist"),
        ("run --config nowhere.toml", 1, "nowhere.toml: this file does not exist"),
        ("run --store oracle://host/db", 1, "store must be"),
        ("run --store sqlite:///no/such/folder.db", 1, "no/such"),
        ("run . --grace soon", 2, "grace must be seconds"),
        ("run . --web everywhere", 2, "write HOST:PORT"),
        ("check . --store jobs.db", 1, "store must be"),
        ("list", 1, "actors.db"),
        ("history --store sqlite:///other.db", 1, "other.db"),
        ("pause a --config nowhere.toml", 1, "nowhere.toml: this file does not exist"),
    ],
)
def test_bad_arguments_are_named_and_create_no_store(site, arguments, status, message):
    assert message in site.actors(*arguments.split(), status=status)
    assert list(site.path.iterdir()) == []


def test_a_file_that_is_no_store_is_named(site):
    site.write("actors.db", "These are my notes, and they are not a database.")
    for subcommand in ("run", "list"):
        assert "actors.db" in site.actors(subcommand, status=1)


def test_a_mistyped_store_key_does_not_steer_the_default_store(site):
    site.write("actors.toml", "# No tasks.")
    site.actors("run", "--once")
    site.write("actors.toml", 'stor = "sqlite:///other.db"')
    assert "Did you mean 'store'?" in site.actors("list", status=1)
    site.write("actors.toml", "concurency = 2")
    assert site.json("list") == []
