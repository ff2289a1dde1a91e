"""A config file, for a program that embeds the scheduler."""

import os
from pathlib import Path
from typing import Any

from actors._service.at_start import StartingRuns
from actors._service.config.file import DEFAULT_CONFIG, path_from
from actors._service.config.options import scheduler_options, service_settings
from actors._service.config.source import ConfigSource
from actors._service.config.table import Table
from actors._service.folder.importing import add_to_path
from actors._service.folder.naming import DEFAULT_PREFIX
from actors._service.folder.source import FolderSource, check_folder
from actors._service.problems import ConfigError
from actors._service.reading import Wait
from actors._service.reloading import Reloader


def load_config(path: str | os.PathLike[str] = DEFAULT_CONFIG) -> dict[str, Any]:
    """Call the file's `setup`, and return its options: `open_scheduler(**load_config(path))`.

    The file's tasks are in `tasks`. If it names a folder, a plug-in declares both instead, and
    follows their changes. Mistakes raise one `ValueError`, with a line for each.
    """
    top = Table.of_file(path_from(Path(), path))
    settings = service_settings(top)
    if folder := settings.get("folder"):
        top.problems.extend(check_folder(folder))
        add_to_path(folder)
    options = scheduler_options(top)
    config = ConfigSource(top, Wait.INLINE)
    if top.problems:
        raise ConfigError(top.problems)
    if (starting := StartingRuns.of(config.plan.declarations)).ids:
        options["plugins"] = [*options.get("plugins", ()), starting]
    if folder is None:
        return options | {"tasks": [each.spec for each in config.plan.declarations]}
    files = FolderSource(folder, settings.get("prefix", DEFAULT_PREFIX))
    reloader = Reloader([files, config], Wait.INLINE)
    return options | {"plugins": [reloader, *options.get("plugins", ())]}
