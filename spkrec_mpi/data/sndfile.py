"""Decoding through libsndfile, which can seek in most codings and needs no slow import."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from io import BytesIO

import numpy as np
import soundfile

from spkrec_mpi.arrays import Array
from spkrec_mpi.data.file_view import FileView
from spkrec_mpi.data.parts import BLOCK_SAMPLES, Part, TruncatedAudioError

MAX_SAMPLE_COUNT = 2**60  # a larger count means that the length is unknown
SVX_TRUNCATION_NOTE = re.compile(r"BODY : \d+ \(should be")  # in libsndfile's log
INT16_SUBTYPES = ("PCM_16", "GSM610")  # NumPy scales these faster, to the same values


class SndfileError(Exception):
    """libsndfile cannot read the audio whole. FFmpeg may, or else can tell what is wrong."""


def open_part(view: FileView, open_files: ExitStack) -> Part:
    sound_file = open_files.enter_context(_open_view(view))
    if not 0 < sound_file.frames < MAX_SAMPLE_COUNT:
        raise SndfileError
    if sound_file.format == "SVX" and SVX_TRUNCATION_NOTE.search(sound_file.extra_info):
        raise TruncatedAudioError.from_evidence("holds less audio than its header states")
    read = partial(_read_samples, sound_file)
    return Part(sound_file.samplerate, sound_file.channels, sound_file.frames, read)


def read_view(view: FileView, start: int, end: int) -> Iterator[Array]:
    """Yield the samples from index `start` up to index `end`."""
    with _open_view(view) as sound_file:
        yield from _read_samples(sound_file, start, end)


def read_raw(
    data: bytes, rate: int, channel_count: int, subtype: str, endian: str
) -> Iterator[Array]:
    """Yield all samples of the headerless `data`."""
    with soundfile.SoundFile(
        BytesIO(data), "r", rate, channel_count, subtype, endian, "RAW"
    ) as sound_file:
        yield from _read_samples(sound_file, 0, sound_file.frames)


def _open_view(view: FileView) -> soundfile.SoundFile:
    try:
        if not view.is_whole_file():
            return soundfile.SoundFile(view.open())
        os.lseek(view.descriptor, 0, os.SEEK_SET)
        # A duplicate, because libsndfile closes the descriptor of a file that it rejects.
        return soundfile.SoundFile(os.dup(view.descriptor))
    except soundfile.LibsndfileError as error:
        raise SndfileError from error


def _read_samples(sound_file: soundfile.SoundFile, start: int, end: int) -> Iterator[Array]:
    try:
        position = sound_file.seek(start) if start and sound_file.seekable() else 0
        while position < end:
            block = _read_block(sound_file, min(BLOCK_SAMPLES, end - position))
            if not len(block):
                if sound_file.format == "MP3":  # free format, whose length is an estimate
                    return
                raise SndfileError
            yield block[max(start - position, 0) :]
            position += len(block)
    except soundfile.LibsndfileError as error:
        raise SndfileError from error


def _read_block(sound_file: soundfile.SoundFile, sample_count: int) -> Array:
    if sound_file.subtype not in INT16_SUBTYPES:
        return sound_file.read(sample_count, "float32", always_2d=True)
    block = sound_file.read(sample_count, "int16", always_2d=True).astype(np.float32)
    block *= np.float32(2**-15)
    return block
