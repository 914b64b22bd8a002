"""Kaldi's programs, on binary archives in the page cache, less their time on next to no input."""

import struct
import subprocess
from collections.abc import Callable, Mapping, Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.timing import best_time, cpu_seconds
from spkrec_mpi.arrays import Array
from spkrec_mpi.data.kaldi_archive import read_archive
from spkrec_mpi.features.mfcc import Mfcc
from spkrec_mpi.features.prediction import Plp
from spkrec_mpi.models.gmm import Gmm

UTTERANCE = 500  # frames
SPEECH = 6  # Kaldi's threshold at which it keeps as many frames as we do
PRIOR_OFFSET = 100  # of the first factor of an i-vector


class Kaldi:
    def __init__(self, prefix: Path, scratch: Path) -> None:
        self._programs, self._scratch = prefix.absolute() / "bin", scratch

    def cepstra(self, audio: Array, settings: Mfcc | Plp) -> tuple[float, Array]:
        """The time for all recordings, and the first one's cepstra."""

        def wave(samples: Array) -> bytes:
            file = BytesIO()
            soundfile.write(file, samples, settings.rate, format="WAV")
            return file.getvalue()

        self._archive("wav", list(audio), wave, least=400)
        order = f"--lpc-order={settings.order}" if settings.kind == "plp" else ""
        seconds = self._time(
            f"compute-{settings.kind}-feats {order} "
            f"--sample-frequency={settings.rate} --window-type=hamming "
            f"--low-freq={settings.edges[0]} --high-freq={settings.edges[1]} --use-energy=false "
            f"--num-mel-bins={settings.filters} --num-ceps={settings.ceps + 1} --dither=0 "
            "--cepstral-lifter=0 --remove-dc-offset=false ark:SIZE.wav ark:SIZE.out"
        )
        first = (self._scratch / "all.out").read_bytes().partition(b"FM ")[2]
        rows, columns = struct.unpack_from("<xixi", first)
        return seconds, np.frombuffer(first, "<f4", rows * columns, 10).reshape(rows, columns)

    def features(self, paths: Mapping[str, Path]) -> tuple[float, dict[str, Array]]:
        """Like our default MFCC: with deltas, of the speech alone, and normalised."""
        (self._scratch / "wav.scp").write_text("".join(f"{k} {paths[k]}\n" for k in sorted(paths)))
        start = cpu_seconds()
        for command in (
            "compute-mfcc-feats --sample-frequency=8000 --frame-length=20 --window-type=hamming "
            "--low-freq=300 --high-freq=3400 --num-mel-bins=24 --num-ceps=14 --dither=0 "
            "scp:wav.scp ark:static",
            f"compute-vad --vad-energy-threshold={SPEECH} ark:static ark:vad",
            "add-deltas ark:static ark:deltas",
            "select-voiced-frames ark:deltas ark,s,cs:vad ark:speech",
            "compute-cmvn-stats ark:speech ark:moments",
            "apply-cmvn --norm-vars=true ark,s,cs:moments ark:speech ark:features",
        ):
            self._run(command)
        seconds = cpu_seconds() - start
        with (self._scratch / "features").open("rb") as raw:
            return seconds, {name: frames[:, 1:] for name, frames in read_archive(raw)}

    def select(self, ubm: Gmm, frames: Array, top: int) -> tuple[float, Array]:
        self._write_model(ubm, ubm.means)
        self._archive("ark", _utterances(frames), lambda some: b"\0B" + _binary(some))
        seconds = self._time(f"gmm-gselect --n={top} gmm ark:SIZE.ark ark:SIZE.top")
        text = self._run(f"copy-gselect --n={top} ark:all.top ark,t:-")
        return seconds, np.array(list(filter(str.isdigit, text.split())), int).reshape(-1, top)

    def score(
        self, ubm: Gmm, models: Array, frames: Array, chosen: Array, copies: int = 10
    ) -> tuple[float, Array]:
        """The time of one pass through one model, and the models' scores.

        The `copies` of the frames make a pass outlast the program's start.
        """
        # Kaldi takes a list whose ends are top - 1 apart for a range; in rising order it is one.
        chosen = np.where(
            chosen[:, -1:] - chosen[:, :1] == chosen.shape[1] - 1, np.sort(chosen), chosen
        )
        self._archive("ark", _utterances(frames) * copies, lambda some: b"\0B" + _binary(some))
        self._archive("top", _utterances(chosen) * copies, _integer_lists)
        times, likelihoods = [], []
        for means in (ubm.means, *models):
            self._write_model(ubm, means)
            times.append(
                self._time(
                    "gmm-global-get-frame-likes --average=true --gselect=ark,s,cs:SIZE.top "
                    "gmm ark:SIZE.ark ark,t:SIZE.out"
                )
            )
            likelihoods.append(np.loadtxt(self._scratch / "all.out", usecols=1).mean())
        return float(np.mean(times)) / copies, np.array(likelihoods[1:]) - likelihoods[0]

    def train_extractor(self, ubm: Gmm, speech: Sequence[Array], loadings: Array) -> float:
        """One iteration, timed once, since it is long."""
        self._write_extractor(ubm, speech, loadings)
        start = cpu_seconds()
        self._run("ivector-extractor-acc-stats --num-threads=1 ie ark:all.ark ark,s,cs:post stats")
        self._run("ivector-extractor-est --num-threads=1 ie stats next")
        return cpu_seconds() - start

    def extract(self, ubm: Gmm, speech: Sequence[Array], loadings: Array) -> tuple[float, Array]:
        self._write_extractor(ubm, speech, loadings)
        start = cpu_seconds()
        text = self._run("ivector-extract --num-threads=1 ie ark:all.ark ark,s,cs:post ark,t:-")
        rows = [line.split()[2:-1] for line in text.splitlines()]
        return cpu_seconds() - start, np.array(rows, float)[:, 1:]

    def _write_extractor(self, ubm: Gmm, speech: Sequence[Array], loadings: Array) -> None:
        """With the posteriors of Kaldi's recipes. Its first factor carries the means."""
        self._write_model(ubm, ubm.means)
        self._archive("ark", speech, lambda some: b"\0B" + _binary(some))
        self._run("gmm-gselect --n=20 gmm ark:all.ark ark:top")
        self._run("gmm-global-gselect-to-post --min-post=0.025 gmm ark:all.ark ark:top ark:post")
        columns = np.concatenate(
            [ubm.means[None] / PRIOR_OFFSET, loadings * np.sqrt(ubm.variances)]
        )
        size, lower = struct.pack("<Bi", 4, ubm.means.shape[1]), np.tril_indices(ubm.means.shape[1])
        (self._scratch / "ie").write_bytes(
            b"\0B<IvectorExtractor> <w> %b<w_vec> %b<M> %b%b<SigmaInv> %b<IvectorOffset> %b"
            b"</IvectorExtractor> "
            % (
                _binary(np.empty((0, 0))),
                _binary(ubm.weights),
                struct.pack("<Bi", 4, len(ubm.weights)),
                b"".join(map(_binary, columns.transpose(1, 2, 0))),
                b"".join(
                    b"DP " + size + np.diag(1 / one)[lower].tobytes() for one in ubm.variances
                ),
                struct.pack("<Bd", 8, PRIOR_OFFSET),
            )
        )

    def equal_error(self, lines: Path) -> tuple[float, Array]:
        seconds, text = best_time(lambda: self._run(f"compute-eer {lines}"))
        return seconds, np.array([float(text) / 100])

    def _write_model(self, ubm: Gmm, means: Array) -> None:
        (self._scratch / "gmm").write_bytes(
            b"\0B<DiagGMM> <WEIGHTS> %b<MEANS_INVVARS> %b<INV_VARS> %b</DiagGMM> "
            % tuple(map(_binary, (ubm.weights, means / ubm.variances, 1 / ubm.variances)))
        )

    def _archive(
        self, ending: str, items: Sequence[Array], encode: Callable[[Array], bytes], least: int = 1
    ) -> None:
        for size, some in (("all", items), ("least", [items[0][:least]])):
            entries = (b"item%05d %b" % (at, encode(item)) for at, item in enumerate(some))
            (self._scratch / f"{size}.{ending}").write_bytes(b"".join(entries))

    def _time(self, command: str) -> float:
        least, _ = best_time(lambda: self._run(command.replace("SIZE", "least")))
        return best_time(lambda: self._run(command.replace("SIZE", "all")))[0] - least

    def _run(self, command: str) -> str:
        program, *words = command.split()
        argv = [str(self._programs / program), *words]
        return subprocess.check_output(argv, cwd=self._scratch, stderr=subprocess.PIPE, text=True)


def _utterances(rows: Array) -> list[Array]:
    return np.array_split(rows, len(rows) // UTTERANCE)


def _binary(array: Array) -> bytes:
    shape = b"".join(struct.pack("<Bi", 4, size) for size in array.shape)
    return {1: b"FV ", 2: b"FM "}[array.ndim] + shape + array.astype("<f4").tobytes()


def _integer_lists(rows: Array) -> bytes:
    numbers = [len(rows), *(number for row in rows.tolist() for number in (len(row), *row))]
    return b"\0B" + b"".join(struct.pack("<Bi", 4, number) for number in numbers)
