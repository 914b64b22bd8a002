"""Understands the commands in a `wav.scp` that only decode. None is ever run."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from spkrec_mpi.errors import UserError

STREAMS = ("-", "pipe:", "pipe:0", "pipe:1", "/dev/stdin", "/dev/stdout")
QUALITIES = ("-l", "-m", "-h", "-v", "-I", "-M", "-L")  # of sox's resampling
LOSSLESS = r"\.?(wav|flac|sph|nist|aif|au|sndfile|sox|sign|unsign|float)"


class Decoding(NamedTuple):
    path: str
    channel: str | None = None
    start: float | None = None
    end: float | None = None

    def cut(self, start: float | None, end: float | None) -> Decoding:
        """Times count from the present start."""
        origin = self.start or 0
        ends = [one for one in (self.end, None if end is None else origin + end) if one is not None]
        start = origin + (start or 0) or None
        return Decoding(self.path, self.channel, start, min(ends, default=None))

    def on(self, channel: str) -> Decoding:
        return self._replace(channel=self.channel or channel)


class _Unknown(Exception):
    """Its argument is the word that is not understood."""


def understand(entry: str) -> Decoding:
    """Of what follows the id on a line."""
    if not entry.endswith("|"):
        return Decoding(entry.strip("\"'"))
    command = re.sub(r"\s(2>|<)\s*/dev/null", "", entry)
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    found, stage, program = Decoding(""), list[str](), entry.split()[0]
    try:
        for word in lexer:
            if word != "|":
                stage.append(word)
                continue
            if (program := os.path.basename((stage or ["|"])[0])) not in PROGRAMS:
                raise UserError(
                    f"the command {program!r} is never run, and is not one that is understood"
                )
            if shell := [one for one in stage if re.fullmatch("[;&<>()|]+|.*[$`].*", one)]:
                raise _Unknown(shell[0])
            found, stage = PROGRAMS[program](stage[1:], found), []
    except (_Unknown, ValueError) as error:
        raise UserError(
            f"the command {program!r} is never run, and with {str(error)!r} "
            "it is not known to only decode a file"
        ) from None
    if stage or not found.path:
        raise UserError(f"the command {program!r} is never run, and decodes no file")
    return found


def _sph2pipe(words: Sequence[str], found: Decoding) -> Decoding:
    options = list(_options(words, "-p -u -a", "-f -c -t"))
    found = _reading([value for name, value in options if not name], found)
    for name, value in options:
        if name == "-c":
            found = found.on(_channel(value))
        elif name == "-t":
            start, end = (float(one) if one else None for one in value.split(":"))
            found = found.cut(start, end)
    return found


def _flac(words: Sequence[str], found: Decoding) -> Decoding:
    joined = " ".join(one for one in words if re.fullmatch("-[cdsf]+", one))
    flags = f"{joined} --decode --stdout --silent --totally-silent --force"
    options = list(_options(words, flags, "-o"))
    if "d" not in joined and "--decode" not in words:
        raise _Unknown(" ".join(words))
    return _reading([value for name, value in options if not name], found)


def _cat(words: Sequence[str], found: Decoding) -> Decoding:
    return _reading([value for _, value in _options(words, "", "")], found)


def _sox(words: Sequence[str], found: Decoding) -> Decoding:
    if "synth" in words:
        raise _Unknown("synth")
    flags = "-q -D -R -G -V -V0 -V1 -V2 -L --no-dither --ignore-length"
    valued = "-t --type -r --rate -b --bits -e --encoding -c --channels"
    files, effects, last = list[str](), list[str](), list[str]()
    words = [
        "-" if one == "-p" else one
        for at, one in enumerate(words)
        if not (words[at - 1] == "rate" and one in QUALITIES)
    ]
    for name, value in _options(words, flags, valued):
        if not name:
            (files if len(files) < 2 else effects).append(value)
        elif not files:  # a file's own header tells the rest
            if name in ("-r", "--rate") or value.lstrip(".") == "raw":
                raise _Unknown(f"{name} {value}")
        elif name in ("-t", "--type", "-e", "--encoding") and not re.match(LOSSLESS, value):
            raise _Unknown(f"{name} {value}")
        elif name in ("-c", "--channels") and value == "1":
            last = ["channels", "1"]
    return _after_effects(" ".join(effects + last), _reading(files, found))


def _after_effects(effects: str, found: Decoding) -> Decoding:
    """Of sox. Each is a name, and then values, which do not begin with a letter."""
    for written in re.findall(r"\S+(?: [^a-z]\S*)*", effects):
        effect, *values = written.split()
        if effect == "trim" and 1 <= len(values) <= 2:
            start = _seconds(values[0])
            end = _seconds(values[1].lstrip("=")) if values[1:] else None
            found = found.cut(start, end if end is None or values[1][0] == "=" else start + end)
        elif written in ("channels 1", "remix -", "remix 1,2", "remix 1-2"):
            found = found.on("mix")
        elif effect == "remix" and len(values) == 1:
            found = found.on(_channel(values[0]))
        elif effect != "rate":
            raise _Unknown(effect)
    return found


def _ffmpeg(words: Sequence[str], found: Decoding) -> Decoding:
    valued = "-i -v -loglevel -f -ar -ac -acodec -c:a -ab -b:a -ss -t -to -map_channel -af -threads"
    valued += " -map -sample_fmt"
    pairs = list(_options(words, "-y -vn -nostdin -hide_banner -nostats", valued))
    names, options = [name for name, _ in pairs], dict(pairs)
    found = _reading([value for name in ("-i", "") for own, value in pairs if own == name], found)
    for name in ("-ss", "-t", "-to", "-map_channel", "-af"):
        if names.count(name) > 1:
            raise _Unknown(name)
    for at, (name, value) in enumerate(pairs):
        is_lossy = name == "-f" and not re.match(LOSSLESS, value)
        overrides = name in ("-ar", "-ac", "-acodec", "-c:a") and "-i" in names[at:]
        if is_lossy or overrides or (name == "-map" and value not in ("0", "0:a", "0:a:0")):
            raise _Unknown(f"{name} {value}")
    for name in ("-acodec", "-c:a"):
        if not options.get(name, "pcm_s").startswith(("pcm_s", "pcm_f")):
            raise _Unknown(options[name])
    start, length, end = (
        _seconds(options[name]) if name in options else None for name in ("-ss", "-t", "-to")
    )
    if start and end and names.index("-ss") < names.index("-i") < names.index("-to"):
        end += start  # seeking in the input resets the clock
    found = found.cut(start, end if length is None else (start or 0) + length)
    if choice := options.get("-map_channel") or options.get("-af"):
        if not (number := re.fullmatch(r"(?:0\.0\.|pan=(?:mono|1c)\|c0=c)(\d+)", choice)):
            raise _Unknown(choice)
        found = found.on(_channel(str(int(number[1]) + 1)))
    return found.on("mix") if options.get("-ac") == "1" else found


PROGRAMS: dict[str, Callable[[Sequence[str], Decoding], Decoding]] = {
    "sph2pipe": _sph2pipe,
    "flac": _flac,
    "cat": _cat,
    "sox": _sox,
    "ffmpeg": _ffmpeg,
}


def _options(words: Sequence[str], flags: str, valued: str) -> Iterator[tuple[str, str]]:
    """Pairs of name and value; the other words have no name."""
    rest = iter(words)
    for word in rest:
        if word in STREAMS or not word.startswith("-"):
            yield "", word
        elif word in flags.split():
            yield word, ""
        elif word in valued.split():
            yield word, next(rest, "")
        elif word[:2] in valued.split() and word[2:].rstrip("k").isdecimal():
            yield word[:2], word[2:]
        else:
            raise _Unknown(word)


def _reading(files: Sequence[str], found: Decoding) -> Decoding:
    """The first stage reads one file, the later ones their input, and all write to their output."""
    source, *targets = files or ["-"]
    if (source in STREAMS) != bool(found.path):
        raise _Unknown(source)
    if wrong := [one for one in targets if one not in STREAMS]:
        raise _Unknown(wrong[0])
    return found if found.path else Decoding(source)


def _channel(number: str) -> str:
    if not (number.isdecimal() and 1 <= int(number) <= 64):
        raise _Unknown(number)
    return str(int(number))


def _seconds(time: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", time):
        raise _Unknown(time)
    return sum(float(part) * 60**at for at, part in enumerate(reversed(time.split(":"))))
