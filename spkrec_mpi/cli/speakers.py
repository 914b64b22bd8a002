"""`spkrec speakers`"""

from typing import Annotated

from typer import Option

from spkrec_mpi.cli.options import Run, verb


@verb
def speakers(
    run: Run,
    remove: Annotated[str | None, Option(metavar="NAME", help="Deletes that speaker.")] = None,
) -> None:
    """List the enrolled speakers, or remove one."""
    from spkrec_mpi.trained import Recogniser

    recogniser = Recogniser(run)
    if remove is None:
        for name in recogniser.speakers:
            print(name)
    else:
        recogniser.remove(remove)
        print(f"Removed {remove!r}.")
