"""Commands that back up and restore the store."""

from pathlib import Path
from typing import Annotated

import typer

from whyldr.cli.db import Yes


def backup(file: Path) -> None:
    """Write the graph and the models to one file. The service can keep running."""
    from whyldr.service.backups.creation import create_backup
    from whyldr.settings import Settings

    position = create_backup(Settings(), file)
    print(f"Wrote {file}, at position {position} of the change log.")


def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], yes: Yes = False) -> None:
    """Replace the graph and the models with a backup's, once its checksums are verified."""
    from whyldr.service.backups.restore import holds_data, restore_backup
    from whyldr.settings import Settings

    settings = Settings()
    if not yes and holds_data(settings):
        target = f"whyldr's data in {settings.neo4j_uri}" if settings.neo4j_uri else f"all the data in {settings.home}"
        typer.confirm(f"Replace {target}, and the models? (--yes skips this question.)", abort=True, err=True)
    restore_backup(settings, file)
    print(f"Restored {file}.")
