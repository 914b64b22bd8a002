"""What several verbs share."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from spkrec_mpi.errors import exit_status

# Not `type` statements, whose annotations Typer would silently ignore.
Run = Annotated[Path, Argument(help="A finished run's folder, or its system/.")]
Audio = Annotated[Path, Argument(help="A recording.")]
System = Annotated[
    str | None, Option(metavar="NAME", help="One of the run's scores; by default its last fusion.")
]
Channel = Annotated[
    str | None, Option(metavar="SIDE", help="Of audio that has several: 1, 2, A, B or mix.")
]
Start = Annotated[float | None, Option(metavar="SECONDS", help="Where to begin.")]
End = Annotated[float | None, Option(metavar="SECONDS", help="Where to end.")]
Json = Annotated[bool, Option("--json", help="Prints JSON.")]
PTarget = Annotated[float | None, Option(metavar="P", help="The prior of a target.")]
CMiss = Annotated[float | None, Option(metavar="C", help="The cost of a miss.")]
CFa = Annotated[float | None, Option(metavar="C", help="The cost of a false alarm.")]
Preset = Annotated[
    str | None, Option("--costs", metavar="NAME", help="An evaluation's: sre08, sre16, voxsrc, ...")
]
Key = Annotated[Path | None, Argument(help="The labels, unless the scores have them.")]
Columns = Annotated[
    str, Option(metavar="NAMES", help="Of the scores: model,segment,-,score; or score=HEADING.")
]
KeyColumns = Annotated[str, Option(metavar="NAMES", help="Likewise, of the key.")]
Replace = Annotated[
    bool, Option("--replace", help="Overwrites a file that is not this command's earlier output.")
]


def verb[**Arguments](function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Its faults become one message and an exit status."""

    @wraps(function)
    def reporting(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        raise Exit(exit_status(partial(function, *args, **kwargs), remedy=""))

    return reporting
