"""A copy of a Django project, driven through `manage.py` in real processes."""

import contextlib
import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import urlsplit

from tests.installed import require
from tests.programs import ROOT, Program, environment

LAB = Path(__file__).with_name("project")

_CONTRIB = ("admin", "auth", "contenttypes", "messages", "sessions", "staticfiles")
WITH_ADMIN = {
    "ROOT_URLCONF": "lab.urls",
    "DEBUG": True,
    "STATIC_URL": "static/",
    "INSTALLED_APPS": [*(f"django.contrib.{name}" for name in _CONTRIB), "lab", "actors.django"],
    "MIDDLEWARE": [
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.common.CommonMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
        "django.contrib.messages.middleware.MessageMiddleware",
    ],
    "TEMPLATES": [
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {
                "context_processors": [
                    "django.template.context_processors.request",
                    "django.contrib.auth.context_processors.auth",
                    "django.contrib.messages.context_processors.messages",
                ]
            },
        }
    ],
    "PASSWORD_HASHERS": ["django.contrib.auth.hashers.MD5PasswordHasher"],
    "DATABASES": {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": "db.sqlite3",
            "ATOMIC_REQUESTS": True,
        }
    },
}

_FILL = """
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from actors import Every
    from actors.django import client
    from lab import tasks

    call_command("migrate")
    User.objects.create_superuser("ada", password="secret")
    client.add(tasks.write, Every("1h"), id="a", data={"text": "x"})
"""


def python_with_django_6():
    python = ROOT / ".tools/django/bin/python"
    require(python.exists(), "Django 6, which `make django` sets up on Python 3.12 or later,")
    return python


def database(url, **more):
    """A server's URL as one of `DATABASES`."""
    parts = urlsplit(url)
    on_postgres = parts.scheme == "postgresql"
    # The servers of the tests have a default engine without transactions.
    options = {} if on_postgres else {"init_command": "SET default_storage_engine = InnoDB"}
    return {
        "ENGINE": f"django.db.backends.{'postgresql' if on_postgres else 'mysql'}",
        "HOST": parts.hostname,
        "PORT": parts.port,
        "USER": parts.username,
        "PASSWORD": parts.password,
        "NAME": parts.path[1:],
        "OPTIONS": options,
    } | more


class Site:
    def __init__(self, folder, source=LAB, python=None, **settings):
        self.python = python or python_with_django_6()
        self.settings = settings
        self.folder = folder / "site"
        shutil.copytree(source, self.folder, ignore=shutil.ignore_patterns("db.sqlite3*"))

    @classmethod
    def on_this_python(cls, folder, **settings):
        return cls(folder, python=sys.executable, **settings)

    @classmethod
    def with_dashboard(cls, folder, **settings):
        """It has the task "a", and the superuser "ada" with the password "secret"."""
        site = cls(folder, **WITH_ADMIN | settings)
        site.shell(_FILL)
        return site

    @contextlib.contextmanager
    def running(self, *arguments, program=("manage.py",)):
        variables = {"OVERRIDES": json.dumps(self.settings), "DJANGO_SETTINGS_MODULE": "settings"}
        with subprocess.Popen(
            [self.python, *program, *arguments],
            cwd=self.folder,
            env=environment() | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                yield Program(process)
            finally:
                process.kill()

    def manage(self, *arguments, status=0, **options):
        with self.running(*arguments, **options) as program:
            output = program.process.stdout.read()
            assert program.process.wait() == status, output
        return output

    def shell(self, code):
        return self.manage("shell", "-v0", "-c", textwrap.dedent(code))

    @contextlib.contextmanager
    def worker(self, *arguments):
        with self.running("actors", "run", *arguments) as worker:
            worker.wait_for("ready:")
            yield worker
