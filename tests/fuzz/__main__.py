"""Coverage-guided fuzzing of our parsers, with atheris. `make test` does not run it.

    .tools/bin/uv pip install --python .venv/bin/python --target /tmp/atheris atheris
    PYTHONPATH=/tmp/atheris .venv/bin/python -m tests.fuzz cron -max_total_time=180

The targets are the other modules in this folder. Each has a function `check`, which raises if an
input breaks a property, and some `SEEDS` to start from. Options go to libFuzzer. It saves a failing
input as /tmp/actors-fuzz-crash-..., and you can pass that file to run it again.
"""

import importlib
import sys
import tempfile
from pathlib import Path

import atheris

SECONDS_FOR_ONE_INPUT = 10
# Mutating single bytes seldom makes these: odd spaces, digits and letters, and parts of the syntax.
WORDS = [
    *"\x7f\x85\xa0\u2028\ufeff\x0c\x1c²٣ßİµ😀",
    *("L", "W", "#5", "?", "/1", "/60", "-31", "SAT", "1970", "9" * 20, "inf", "nan", "1e-9"),
    *("CRON_TZ=", "HOME=", "SHELL=", "PATH=", "@reboot ", "root ", "~/", "${A}", '"""', "\\%"),
    *("null", "true", "[]", "{}", '""', "NaN", '"$":"typed",', '"unset":{"":["a"]},'),
]


def main(name, *options):
    with atheris.instrument_imports(include=["actors", "cronsim", "cron_descriptor", "durationpy"]):
        target = importlib.import_module(f"tests.fuzz.{name}")
        for seed in target.SEEDS:  # This also instruments the modules that are imported lazily.
            target.check(seed.encode())
    folder = Path(tempfile.gettempdir())
    corpus = folder / f"actors-fuzz-{name}"  # It is kept, so the next run goes on from this one.
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed.encode())
    words = folder / "actors-fuzz-words"
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS)
    words.write_text("".join(f'"{word}"\n' for word in escaped))
    defaults = [
        f"-dict={words}",
        f"-timeout={SECONDS_FOR_ONE_INPUT}",
        f"-artifact_prefix={folder}/actors-fuzz-",
    ]
    inputs = [] if any(not option.startswith("-") for option in options) else [str(corpus)]
    atheris.Setup([name, *defaults, *options, *inputs], target.check)
    atheris.Fuzz()


main(*sys.argv[1:])
