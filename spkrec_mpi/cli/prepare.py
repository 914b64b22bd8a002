"""`spkrec prepare`"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from spkrec_mpi.cli.options import Channel, verb


@verb
def prepare(
    sources: Annotated[
        list[Path], Argument(help="Folders of speaker/[session/]file, or Kaldi data directories.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="For the corpus's lists.")],
    trials: Annotated[
        Path | None, Option(metavar="FILE", help="Your trials for eval, instead of a split.")
    ] = None,
    enrol: Annotated[
        Path | None,
        Option(metavar="FILE", help="Their models, unless those are files or speakers."),
    ] = None,
    dev_trials: Annotated[Path | None, Option(metavar="FILE", help="Likewise for dev.")] = None,
    dev_enrol: Annotated[Path | None, Option(metavar="FILE", help="Likewise for dev.")] = None,
    genders: Annotated[Path | None, Option(metavar="FILE", help="Speakers with f or m.")] = None,
    channel: Channel = None,
    features: Annotated[bool, Option("--features", help="Takes feats.scp over wav.scp.")] = False,
    seed: Annotated[int, Option(min=0, metavar="N", help="Of the split.")] = 0,
    replace: Annotated[bool, Option("--replace", help="Other lists in that folder.")] = False,
) -> None:
    """Make a corpus from recordings or from a Kaldi data directory."""
    from spkrec_mpi.cli.tables import print_table
    from spkrec_mpi.data.trials import IDENTIFY
    from spkrec_mpi.preparing.corpus import WRITTEN, make_corpus
    from spkrec_mpi.preparing.sources import read_sources

    given = {"dev": (dev_trials, dev_enrol), "eval": (trials, enrol)}
    if any(enrolled and not tried for tried, enrolled in given.values()):
        raise BadParameter("an enrolment list needs its trial list")
    written = {(out / name).resolve() for name in WRITTEN}
    if any(one and one.resolve() in written for one in (trials, enrol, dev_trials, dev_enrol)):
        raise BadParameter("your own lists there would be replaced", param_hint="--out")
    lists = {name: (tried, enrolled) for name, (tried, enrolled) in given.items() if tried}
    corpus = make_corpus(read_sources(sources, genders, channel, features), lists, seed)
    corpus.write(out, replace)
    rows = [[part, *corpus.sizes(part)] for part in ("background", *corpus.sets)]
    print_table(["part"], ["speakers", "segments", "hours", "models", "trials", "targets"], rows)
    if corpus.identification:
        count = corpus.identification["enrol"]["model"].n_unique()
        print(f"For the job identify: lists of {count} speakers in {out / IDENTIFY}.")
    print(f"Next: spkrec run baseline --corpus {shlex.quote(str(out))}")
