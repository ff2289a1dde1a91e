"""Running a program of these tests on the last version that wrote format 1."""

import subprocess

from tests.programs import ROOT

COMMIT = "12427a8"


def unpack(folder):
    """Return the variables that make `import actors` find that version, or None without it."""
    try:
        archive = subprocess.run(
            ["git", "archive", COMMIT, "actors"], cwd=ROOT, capture_output=True, check=True
        )
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return {"PYTHONSAFEPATH": "1", "PYTHONPATH": f"{folder}:{ROOT}"}
