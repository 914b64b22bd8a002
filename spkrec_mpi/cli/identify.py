"""`spkrec identify`"""

import json
from typing import Annotated

from typer import Option

from spkrec_mpi.cli.options import (
    Audio,
    CFa,
    Channel,
    CMiss,
    End,
    Json,
    PTarget,
    Run,
    Start,
    System,
    verb,
)


@verb
def identify(
    run: Run,
    file: Audio,
    best: Annotated[int, Option("--best", "-n", min=1, metavar="N", help="How many to list.")] = 5,
    system: System = None,
    p_target: PTarget = None,
    c_miss: CMiss = None,
    c_fa: CFa = None,
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    as_json: Json = False,
) -> None:
    """List the enrolled speakers that a recording is most like."""
    from spkrec_mpi.cli.tables import print_table
    from spkrec_mpi.trained import Recogniser

    recogniser = Recogniser(run, system, p_target=p_target, c_miss=c_miss, c_fa=c_fa)
    verdicts = recogniser.identify(file, best, channel=channel, start=start, end=end)
    if as_json:
        print(json.dumps([one._asdict() for one in verdicts]))
        return
    words = {True: "accept", False: "reject", None: ""}
    rows = [(one.speaker, f"{one.score:.6f}", words[one.accept]) for one in verdicts]
    print_table(["speaker"], ["score" if verdicts[0].llr is None else "LLR", ""], rows)
    if verdicts[0].speech_seconds is not None:
        print(f"The recording has {verdicts[0].speech_seconds:.2f} s of speech.")
