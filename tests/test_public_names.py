"""Every public name is a promise. public_names.txt lists them: add to it, and never take away."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import actors

MODULES = ["actors", "actors.core", "actors.otel", "actors.testing", "actors.web"]

# Django finds these by their names. The app's own two names need a project: see tests/django.
DJANGO = [
    "actors.django",
    "actors.django.admin",
    "actors.django.apps",
    "actors.django.management",
    "actors.django.management.commands",
    "actors.django.management.commands.actors",
    "actors.django.models",
    "actors.django.urls",
]


def members(value):
    """Those that our own classes give a class; not the tests of the contract suite."""
    ours = [cls for cls in getattr(value, "__mro__", ()) if cls.__module__.startswith("actors.")]
    names = {name for cls in ours for name in (*vars(cls), *inspect.get_annotations(cls))}
    return sorted(name for name in names if not name.startswith(("_", "test_")))


def public_names():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            yield " ".join([f"{module.__name__}.{name}", *members(getattr(module, name))])


def test_the_public_names_are_those_listed():
    listed = Path(__file__).with_name("public_names.txt").read_text(encoding="utf-8")
    assert list(public_names()) == listed.splitlines()


def test_every_other_module_is_private():
    found = (module.name for module in pkgutil.walk_packages(actors.__path__, "actors."))
    assert sorted(name for name in found if "._" not in name) == sorted(MODULES[1:] + DJANGO)
