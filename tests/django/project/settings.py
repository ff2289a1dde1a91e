"""The variable OVERRIDES has JSON that replaces these."""

import importlib.util
import json
import os

import django

SECRET_KEY = "for tests"
ROOT_URLCONF = "lab.views" if django.VERSION >= (6,) else None
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
TIME_ZONE = "Asia/Kathmandu"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}
INSTALLED_APPS = ["lab", "actors.django"]
TASKS = {"default": {"BACKEND": "actors.django.Backend", "QUEUES": ["default", "mail"]}}
ACTORS = {"poll": 0.05}

globals().update(json.loads(os.environ.get("OVERRIDES", "{}")))

if "mysql" in DATABASES["default"]["ENGINE"] and not importlib.util.find_spec("MySQLdb"):
    import pymysql

    pymysql.version_info = (2, 2, 1, "final", 0)
    pymysql.install_as_MySQLdb()
