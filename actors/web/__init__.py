"""The dashboard, the HTTP API and the metrics. They need the extra `web`."""

try:
    from actors.web._app import create_app, open_app
    from actors.web._dashboard import Dashboard
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] not in (
        "anyio",
        "hypercorn",
        "prometheus_client",
        "starlette",
    ):
        raise
    raise ModuleNotFoundError(
        f"the dashboard needs the extra 'web': install trio-actors[web] ({error})", name=error.name
    ) from error

__all__ = ["Dashboard", "create_app", "open_app"]
