"""A seeded split by speaker, and trials and an identification set for those who are held out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl

from spkrec_mpi.parallel.batches import sample, seed_of
from spkrec_mpi.preparing.lists import Lists
from spkrec_mpi.preparing.segment import Segment

type Speakers = Mapping[str, Sequence[Segment]]

HELD_OUT = 0.2  # of the speakers, for each set
LEAST, MOST = 2, 50  # speakers of one gender in a set; the background needs the least too
ENROLMENT_SECONDS = 30
MODELS, TESTS = 3, 50  # the most for a speaker
IDENTIFIED, IDENTIFICATION_SECONDS, IDENTIFICATION_TESTS = 50, 20, 16


def grouped(
    segments: Iterable[Segment], key: Callable[[Segment], str | None]
) -> dict[str, list[Segment]]:
    groups = defaultdict(list)
    for one in sorted(segments, key=lambda one: one.name):
        groups[key(one) or ""].append(one)
    return dict(groups)


def hold_out(speakers: Speakers, sets: Sequence[str], seed: int) -> dict[str, list[list[str]]]:
    """Each set's speakers, in groups within which trials are made. The last set comes first."""
    # Names that differ only in letter case may be one person, so they stay in the background.
    spelling_counts = Counter(name.casefold() for name in speakers)
    unambiguous = [name for name in speakers if spelling_counts[name.casefold()] == 1]
    for wanted in (sets, sets[-1:]):
        # Speakers with several sessions are preferred, and so are trials within a gender.
        for count in (lambda some: len({one.session for one in some}), len):
            able = {name for name in unambiguous if count(speakers[name]) > 1}
            genders = [
                [name for name in speakers if speakers[name][0].gender == one] for one in "fm"
            ]
            for pools in (genders, [list(speakers)]):
                chosen = [_chosen(pool, able, len(wanted), seed) for pool in pools]
                served = sum(len(pool) for pool, some in zip(pools, chosen, strict=True) if some)
                if wanted and 2 * served > len(speakers):
                    return {
                        name: [some[at :: len(wanted)] for some in chosen if some]
                        for at, name in enumerate(wanted)
                    }
    return {}


def make_lists(speakers: Speakers, groups: Sequence[Sequence[str]], seed: int) -> Lists:
    enrolment, trials = [], []
    for group in groups:
        plans = {name: _models_and_tests(name, speakers[name], seed) for name in sorted(group)}
        tests = [test for _, some in plans.values() for test in some]
        for speaker, (models, _) in plans.items():
            for model, own in models.items():
                enrolment += [(model, one.name) for one in own]
                trials += [
                    (model, test.name, "target" if test.speaker == speaker else "nontarget")
                    for test in tests
                    if len(models) == 1 or (test.speaker, test.session) != (speaker, own[0].session)
                ]
    return Lists(_table(enrolment, "model", "segment"), _table(trials, "model", "segment", "label"))


def identification(speakers: Speakers, seed: int) -> dict[str, pl.DataFrame]:
    """The lists by name. Tests are from other sessions than enrolment, where there are any."""
    able = [name for name in sorted(speakers) if len(speakers[name]) > 1]
    lists: dict[str, list[tuple[str, str]]] = {"enrol": [], "dev": [], "test": []}
    for name in sample(able, IDENTIFIED, seed) if len(able) >= LEAST else []:
        first, *others = grouped(speakers[name], lambda one: one.session).values()
        own = _opening(first if others else first[: len(first) // 2], IDENTIFICATION_SECONDS)
        rest = [one for some in others for one in some] or first[len(own) :]
        tests = sample([one.name for one in rest], IDENTIFICATION_TESTS, seed)
        shares = {"enrol": [one.name for one in own], "dev": tests[1::2], "test": tests[::2]}
        for part, some in shares.items():
            lists[part] += [(name, one) for one in some]
    return {
        part: _table(rows, "model" if part == "enrol" else "speaker", "segment")
        for part, rows in lists.items()
        if rows
    }


def _chosen(pool: Sequence[str], able: set[str], sets: int, seed: int) -> list[str]:
    candidates = sorted(able.intersection(pool), key=lambda name: seed_of(name, seed))
    room = min(len(candidates), len(pool) - LEAST) // max(sets, 1)
    each = min(max(round(HELD_OUT * len(pool)), LEAST), MOST, room)
    return candidates[: each * sets] if each >= LEAST else []


def _models_and_tests(
    speaker: str, segments: Sequence[Segment], seed: int
) -> tuple[dict[str, list[Segment]], list[Segment]]:
    """A model for each of some sessions; or without sessions, one on up to half of the files."""
    if len(sessions := grouped(segments, lambda one: one.session)) > 1:
        chosen = enumerate(sample(sessions, MODELS, seed), 1)
        models = {
            f"{speaker}#{at}": _opening(sessions[one], ENROLMENT_SECONDS) for at, one in chosen
        }
    else:
        models = {speaker: (own := _opening(segments[: len(segments) // 2], ENROLMENT_SECONDS))}
        segments = segments[len(own) :]
    tests = set(sample([one.name for one in segments], TESTS, seed))
    return models, [one for one in segments if one.name in tests]


def _opening(segments: Sequence[Segment], seconds: float) -> list[Segment]:
    """The first of them that last so long."""
    taken = list[Segment]()
    for one in segments:
        if seconds > 0:
            taken.append(one)
            seconds -= one.seconds
    return taken


def _table(rows: Sequence[tuple[str, ...]], *columns: str) -> pl.DataFrame:
    return pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row")
