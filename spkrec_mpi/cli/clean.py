"""`spkrec clean`"""

import shutil
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, confirm

from spkrec_mpi.cli.options import verb


@verb
def clean(
    folder: Annotated[Path, Argument(help="A store, or a run folder that holds one.")],
    yes: Annotated[bool, Option("--yes", help="Removes without asking.")] = False,
) -> None:
    """Show what no run uses in a store, and then remove it."""
    from spkrec_mpi.cli.tables import print_table
    from spkrec_mpi.usage import survey

    store = folder / "store" if (folder / "store").is_dir() else folder
    runs, gone, unused = survey(store)
    for label, some in (("In use by", runs), ("No longer there", gone)):
        for run in sorted(some):
            print(f"{label}: {run}")
    if not unused:
        print("Nothing is unused.")
        return
    counts, sizes = Counter(path.parent.name for path in unused), Counter[str]()
    for path, size in unused.items():
        sizes[path.parent.name] += size
    rows = [(name, counts[name], size) for name, size in sizes.most_common()]
    rows.append(("all", counts.total(), sizes.total()))
    print_table(["unused"], ["files", "MB"], [(*row[:2], f"{row[2] / 1e6:,.1f}") for row in rows])
    if not (yes or (sys.stdin.isatty() and confirm("Remove them?"))):
        print("Nothing was removed; add --yes to remove them.")
        return
    removed = unused.keys() & survey(store).unused.keys()  # a run may have begun meanwhile
    for path in removed:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    print(f"Removed {len(removed):,} files.")
