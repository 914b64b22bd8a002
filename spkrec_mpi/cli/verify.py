"""`spkrec verify`"""

import json
from typing import Annotated

from typer import Argument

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
def verify(
    run: Run,
    name: Annotated[str, Argument(help="An enrolled speaker.")],
    file: Audio,
    system: System = None,
    p_target: PTarget = None,
    c_miss: CMiss = None,
    c_fa: CFa = None,
    channel: Channel = None,
    start: Start = None,
    end: End = None,
    as_json: Json = False,
) -> None:
    """Decide whether a recording is of an enrolled speaker."""
    from spkrec_mpi.trained import Recogniser

    recogniser = Recogniser(run, system, p_target=p_target, c_miss=c_miss, c_fa=c_fa)
    verdict = recogniser.verify(name, file, channel=channel, start=start, end=end)
    kind = "uncalibrated score" if verdict.llr is None else "log-likelihood ratio"
    if as_json:
        print(json.dumps(verdict._asdict()))
        return
    line = f"{kind} {verdict.score:.6f}"
    if verdict.threshold is None:
        line += "; no threshold, since the run had no labelled set dev"
    else:
        decision = "accept" if verdict.accept else "reject"
        line = f"{decision}: {line}, threshold {verdict.threshold:.6f} at {recogniser.costs}"
    if verdict.speech_seconds is not None:
        line += f"; {verdict.speech_seconds:.2f} s of speech"
    print(line)
