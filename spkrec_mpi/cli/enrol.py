"""`spkrec enrol`"""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from spkrec_mpi.cli.options import Channel, End, Run, Start, System, verb
from spkrec_mpi.errors import UserError


@verb
def enrol(
    run: Run,
    name: Annotated[str, Argument(help="The speaker's.")],
    files: Annotated[list[Path], Argument(help="Their recordings, or folders of them.")],
    gender: Annotated[str | None, Option(metavar="f|m", help="Detected if it is absent.")] = None,
    label: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Likewise, for other columns.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="A speaker of that name.")] = False,
    system: System = None,
    channel: Channel = None,
    start: Start = None,
    end: End = None,
) -> None:
    """Enrol a speaker with a finished run's system."""
    from spkrec_mpi.trained import Recogniser

    if _is_recording(Path(name)) or (os.sep in name and os.path.exists(name)):
        raise UserError(f"{name}: a path; the speaker's name comes before their recordings")
    files = [one for path in files for one in _recordings(path)]
    if not all("=" in one for one in label or ()):
        raise BadParameter("expected COLUMN=VALUE", param_hint="--label")
    given = dict(one.split("=", 1) for one in label or ())
    found = Recogniser(run, system).enrol(
        name,
        *files,
        gender=gender,
        labels=given,
        replace=replace,
        channel=channel,
        start=start,
        end=end,
    )
    stated = {*map(str.lower, given), "gender" * bool(gender)}
    labels = (
        f"; {column} {one}" + " (detected)" * (column not in stated)
        for column, one in found.items()
    )
    print(f"Enrolled {name!r} on {len(files)} file{'s' * (len(files) > 1)}{''.join(labels)}.")


def _recordings(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    inside = (one for one in path.rglob("*") if _is_recording(one) and not one.is_dir())
    if not (shown := [one for one in inside if "/." not in f"/{one.relative_to(path)}"]):
        raise UserError(f"{path}: holds no audio files")
    return shown


def _is_recording(path: Path) -> bool:
    from spkrec_mpi.preparing.tree import AUDIO, UNREAD, ending

    return ending(path.name) in f"{AUDIO} {UNREAD}".split()
