from pathlib import Path

SECRET_KEY = "for the demo only"
DEBUG = True
ROOT_URLCONF = "shop.views"
TIME_ZONE = "Europe/Berlin"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": Path(__file__).with_name("db.sqlite3"),
        "ATOMIC_REQUESTS": True,
    }
}

INSTALLED_APPS = ["shop", "actors.django"]
TASKS = {"default": {"BACKEND": "actors.django.Backend"}}
ACTORS = {"concurrency": 4}
