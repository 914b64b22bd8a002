"""Works out which column of a list of trials or scores is which, from its first lines."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from spkrec_mpi.data.cells import SEPARATORS, UNCLOSED, TextFile
from spkrec_mpi.data.labels import GENDER_WORDS, SIDES, is_target
from spkrec_mpi.errors import UserError

IGNORED = "-"
TRUE_SPEAKER = "true_speaker"  # in bob's lists, where it stands for the label
NIST = "training adaptation testing gender model segment side decision score"
SHAPES = [  # of lists without a header; "..." is for any further columns
    "model segment score",
    "score model segment",
    "model segment score label",
    "model segment label score",
    "model segment label ...",
    "label model segment score",
    "score model segment label",
    "label model segment",
    "model segment side score",
    "model segment side label ...",
    "score label",
    "label score",
    NIST,
    NIST.replace("side ", ""),
    NIST.replace("adaptation ", ""),
    "model gender segment side",
    "model gender segment",
    "model segment side",
    "model segment",
    f"model {TRUE_SPEAKER} segment score",
]
NAMES = {  # in a header, the likeliest first, with all but letters and digits removed
    "score": "score llr scores similarity",
    "label": "label targettype key target istarget truth",
    "side": "side channel",
    "gender": "gender sex",
    "model": "model modelid enrol enroll enrolment enrollment enrolid enrollid utt1 file1 speaker",
    "segment": "segment segmentid test testid testsegment probe utt2 file2 utterance utt file",
}
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)")
FITS: dict[str, Callable[[str], object]] = {
    "score": NUMBER.fullmatch,
    "label": lambda cell: is_target(cell) is not None,
    "side": SIDES.__contains__,
    "gender": GENDER_WORDS.__contains__,
    "decision": {"t", "f"}.__contains__,
}

Rows = Sequence[Sequence[str]]  # in lower case


class Layout(NamedTuple):
    separator: str
    skip: int  # the lines above the first row
    names: tuple[str, ...]
    point: str = "."
    title: str = ""  # a line that is skipped, and that no column's name marks as a header
    is_likely: bool = True
    has_header: bool = False


class _Unclear(Exception):
    """Which column has this role."""


class Naming(NamedTuple):
    """The user's names of all columns by position, or of some by heading, as in `score=cosine`."""

    names: str = ""
    option: str = ""  # that gives them, where the verb has one

    def advice(self, example: str) -> str:
        if self.option:
            return f"name them, as in {self.option} {example}"
        return "name them in a header, as model, segment and any label"


UNNAMED = Naming()


def layouts(file: TextFile, needs: Collection[str], naming: Naming) -> list[Layout]:
    """Those that fit and have the columns that it `needs`, the likeliest first."""
    named = [part.strip().lower() for part in naming.names.split(",") if naming.names]
    renamed = {
        old.strip(): role_of(new) for new, _, old in (one.partition("=") for one in named) if old
    }
    shapes = [list(map(role_of, named))] if named and not renamed else []
    openings = {
        one: [[cell.lower() for cell in row] for row in file.opening(one)] for one in SEPARATORS
    }
    if not any(openings[" "]):
        raise UserError(f"{file.path}:1: the file is empty")
    for separator, rows in openings.items():
        if not shapes and (headed := _from_header(file, separator, rows, needs, renamed, naming)):
            return [headed._replace(has_header=True)]
    for rows in openings.values():  # only now, since a comment may be the header
        rows[: file.top_comments] = [[]] * file.top_comments
    for separator, rows in ({} if renamed else openings).items():
        if found := _from_shapes(separator, rows, needs, shapes or list(map(str.split, SHAPES))):
            return found
    for separator, rows in openings.items() if shapes else ():  # so that its reading names the cell
        if len(shapes[0]) == _width(rows) and set(shapes[0]) >= set(needs):
            return [Layout(separator, 0, tuple(shapes[0]))]
    line = next((at for at, row in enumerate(openings[" "], 1) if row), 1)
    wanted = " and ".join(f"a {name}" for name in needs)
    if named:
        raise UserError(
            f"{file.path}:{line}: {naming.option} {naming.names!r} does not fit"
            + f", or lacks {wanted}" * bool(needs)
        )
    advice = naming.advice(",".join(dict.fromkeys(["model", "segment", IGNORED, *needs])))
    raise UserError(f"{file.path}:{line}: its columns fit no known layout with {wanted}; {advice}")


def _from_header(
    file: TextFile,
    separator: str,
    rows: Rows,
    needs: Collection[str],
    renamed: dict[str, str],
    naming: Naming,
) -> Layout | None:
    for line, header in enumerate(rows[:100], 1):
        # A column that has the name of a role gives it up to the one that the user has chosen.
        names = [
            renamed.get(one, one if one not in ("", *renamed.values()) else IGNORED)
            for one in header
        ]
        roles = {role_of(name) for name in names} & NAMES.keys()
        if len(roles - {"side", "gender"}) < 2 or not renamed.keys() <= set(header):
            continue
        if not _is_header(header, rows[: line - 1], body := list(filter(None, rows[line:]))):
            continue
        if not body:
            raise UserError(f"{file.path}:{line}: there are no rows under the header")
        if _width(body) == len(header) + 1 and body[0][0] == "1":  # R's names of rows
            names.insert(0, IGNORED)
        named_below = {role_of(cell) for cell in body[0]} & roles - {"label"}
        if len(named_below) > 1 and _is_header(body[0], [], body[1:]):
            continue  # a title that speaks of the columns
        if _width(body) < 2 or (separator == " " and _width(body) != len(names)):
            continue
        try:
            return _layout(separator, line, _with_roles(names, body, needs, renamed.values()), body)
        except _Unclear as role:
            raise UserError(
                f"{file.path}:{line}: the headings {', '.join(header)} do not show "
                f"which column is the {role}; {naming.advice(f'{role}=HEADING')}"
            ) from None
    return None


def _is_header(cells: Sequence[str], above: Rows, below: Rows) -> bool:
    """Ids may look like names of columns, as in `utt1 utt2 target`."""

    def is_value(at: int, cell: str) -> bool:
        pattern = re.sub(r"\d+", r"\\d+", re.escape(cell))
        return any(re.fullmatch(pattern, row[at]) for row in [*above, *below] if at < len(row))

    names = [
        cell for at, cell in enumerate(cells) if role_of(cell) in NAMES and not is_value(at, cell)
    ]
    rows_above = (
        row for row in above if len(row) == len(cells) and row[0] in {one[0] for one in below}
    )
    return bool(names) and not any(map(NUMBER.fullmatch, cells)) and not any(rows_above)


def _with_roles(
    names: list[str], body: Rows, needs: Collection[str], given: Collection[str]
) -> list[str]:
    """A role that the header does not name goes to the one column that fits it."""
    roles: dict[int, str] = {}
    for role, words in NAMES.items():
        places = [at for word in words.split() for at, one in enumerate(names) if bare(one) == word]
        places = [at for at in places if at not in roles]
        fitting = [at for at in places if _share(role, at, body) > 0.5]
        read = is_target if role == "label" else str
        differ = len({tuple(read(row[at]) for row in body if at < len(row)) for at in fitting}) > 1
        is_named = role in given or (role == "score" and names.count(role) == 1)
        if role in needs and role in FITS and differ and not is_named:
            raise _Unclear(role)
        if chosen := fitting or places * (role in needs):
            roles[chosen[0]] = role
    for role in [one for one in [*needs, "model", "segment"] if one not in roles.values()]:
        free = [at for at, name in enumerate(names) if at not in roles and name != IGNORED]
        fitting = [at for at in free if _share(role, at, body) > 0.5]
        if role in FITS and len(fitting) != 1:
            raise _Unclear(role)
        roles |= dict.fromkeys(fitting[:1], role)

    def other(at: int, name: str) -> str:
        return f"column{at + 1}" if name in (*NAMES, *names[:at]) and name != IGNORED else name

    return [roles.get(at) or other(at, name) for at, name in enumerate(names)]


def _from_shapes(
    separator: str, rows: Rows, needs: Collection[str], shapes: Sequence[Sequence[str]]
) -> list[Layout]:
    width = _width(rows)
    body, found = [row for row in rows if len(row) == width], dict[object, Layout]()
    for shape in shapes:
        further = [f"column{at + 1}" for at in range(len(shape) - 1, width)]
        names = [*shape[:-1], *further] if shape[-1] == "..." else list(shape)
        has = {"label" if name == TRUE_SPEAKER else name for name in names}
        fits = all(_share(name, at, body) > 0.5 for at, name in enumerate(names))
        if len(names) == width and has >= set(needs) and fits:
            skip = next(at for at, row in enumerate(rows) if _is_row(row, names, rows[at + 1 :]))
            layout = _layout(separator, skip, names, body)
            title = next((" ".join(row) for row in reversed(rows[:skip]) if row), "")
            meaning = tuple(name * (name in ("model", "segment", "side", *needs)) for name in names)
            if meaning not in found or layout.is_likely > found[meaning].is_likely:
                found[meaning] = layout._replace(title=title)
    return sorted(found.values(), key=lambda layout: not layout.is_likely)


def _layout(separator: str, skip: int, names: Sequence[str], body: Rows) -> Layout:
    """Ids may be numbers too, but scores are rarely whole."""
    at = names.index("score") if "score" in names else None
    scores = "".join(row[at] for row in body if at is not None and at < len(row))
    is_likely = TRUE_SPEAKER not in names and (
        at is None or (bool(re.search("[.,]", scores)) and _share("score", at, body) > 0.9)
    )
    point = "," if "," in scores and "." not in scores else "."
    return Layout(separator, skip, tuple(names), point, is_likely=is_likely)


def _is_row(row: Sequence[str], names: Sequence[str], later: Rows) -> bool:
    """A faulty row must not pass for a title, so it takes little."""
    if row == UNCLOSED:
        return True
    peers = [other for other in later if len(other) == len(names)]
    if len(row) != len(names):
        return len(row) > 1 and any(row[0] == other[0] for other in peers)
    typed = [FITS[name](cell) for name, cell in zip(names, row, strict=True) if name in FITS]
    recurs = (row[at] == other[at] for other in peers for at in range(len(row)))
    return any(typed) or not typed or any(recurs)


def _width(rows: Rows) -> int:
    counts = Counter(len(row) for row in reversed(rows) if row)
    return counts.most_common()[0][0] if counts else 0


def _share(role: str, at: int, body: Rows) -> float:
    """Of the rows whose cell there suits the role."""
    fits = FITS.get(role, lambda _: True)
    return sum(bool(fits(row[at])) for row in body if at < len(row)) / max(len(body), 1)


def role_of(name: str) -> str:
    roles = (role for role, words in NAMES.items() if bare(name) in words.split())
    return next(roles, name.strip())


def bare(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name)
