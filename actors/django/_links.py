"""Where the project has put the dashboard. Nothing here needs the extra `web`."""

from typing import Any
from urllib.parse import unquote

from django.conf import settings
from django.core import checks
from django.urls import NoReverseMatch, get_script_prefix, resolve, reverse

from actors.django._settings import LABEL

DASHBOARD = f"{LABEL}:dashboard"


def url_of(name: str) -> str | None:
    try:
        return str(reverse(name))
    except NoReverseMatch:
        return None


def check(**_: object) -> list[Any]:
    """Report an earlier URL pattern that hides the dashboard, as the admin's catch-all does."""
    if not getattr(settings, "ROOT_URLCONF", None) or (url := url_of(DASHBOARD)) is None:
        return []
    found = resolve("/" + unquote(url).removeprefix(get_script_prefix()))
    if found.view_name == DASHBOARD:
        return []
    return [
        checks.Error(
            f"the dashboard at {url} is hidden by the earlier pattern {found.route!r}",
            hint="Put include('actors.django.urls') before it, and so before admin.site.urls.",
            id="actors.E004",
        )
    ]
