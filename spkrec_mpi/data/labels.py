"""The words that lists use for genders, sides and the two kinds of trial."""

import re
import unicodedata

GENDERS = {"female": "f", "male": "m"}
GENDER_WORDS = {*GENDERS, *GENDERS.values()}
TARGETS = "target tgt true 1 bonafide same"
NONTARGETS = "nontarget non-target impostor imposter imp false 0 -1 spoof diff different"
LABELS = dict.fromkeys(TARGETS.split(), True) | dict.fromkeys(NONTARGETS.split(), False)
SIDES = {"a": "a", "b": "b", "1": "a", "2": "b"}
IDS = ("segment", "speaker", "session")  # the columns in which letter case counts


def composed(name: str) -> str:
    """For comparing: macOS stores an accent apart from its letter, and editors do not."""
    return unicodedata.normalize("NFC", name)


def as_label(column: str, cell: str) -> str:
    if column.lower() in IDS:
        return cell
    return (GENDERS if column.lower() == "gender" else {}).get(cell.lower(), cell.lower())


def is_target(word: str) -> bool | None:
    """None for a word that is no label. NumPy and pandas write 1 and 0 with decimals."""
    return LABELS.get(re.sub(r"(?<=\d)[.,]0+(e\+0+)?$", "", word.lower()))
