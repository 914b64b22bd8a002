"""Decodes Tony Robinson's shorten streams, versions 1 and 2, as SPHERE files embed them.

A stream is a list of commands. Most give one channel's next block: a predictor, and Rice codes of
what it leaves. Nothing in a stream is trusted; sums wrap around, and every index is checked.
"""

from functools import cache

import numpy as np

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memmove


cdef extern from * nogil:
    int leading_zeros "__builtin_clzll"(unsigned long long)

cdef enum:
    DIFF0, DIFF1, DIFF2, DIFF3, QUIT, BLOCK_SIZE, BIT_SHIFT, LPC, ZERO, VERBATIM

cdef enum:
    LONGEST_BLOCK = 65535
    HISTORY = 64  # the highest order
    MOST_MEANS = 64
    LPC_POINT = 5  # the coefficients' binary places
    UNUSED = -1  # in a table of codes

CUT = "cut short: its shorten stream ends early"
DAMAGED = "its shorten stream is damaged"
CODINGS = {0: "ulaw", 3: "pcm", 5: "pcm", 8: "ulaw", 9: "alaw"}  # by the stream's type


cdef struct Bits:
    const uint8_t *data
    size_t size, at  # in bits; eight zero bytes follow the data


cdef inline uint64_t peek(Bits *bits) noexcept nogil:
    """At least 57 bits, at the top."""
    cdef const uint8_t *b = bits.data + (min(bits.at, bits.size) >> 3)
    return (
        <uint64_t> b[0] << 56 | <uint64_t> b[1] << 48 | <uint64_t> b[2] << 40 | <uint64_t> b[3] << 32
        | <uint64_t> b[4] << 24 | <uint64_t> b[5] << 16 | <uint64_t> b[6] << 8 | b[7]
    ) << (bits.at & 7)


cdef inline uint32_t natural(Bits *bits, uint32_t width) noexcept nogil:
    """The high part in unary, and then `width` low bits, of which there are at most 32."""
    cdef uint64_t word = peek(bits), high = 0, zeros
    while not word >> 40:
        if bits.at > bits.size:
            return 0
        high, bits.at = high + 24, bits.at + 24
        word = peek(bits)
    zeros = leading_zeros(word)
    bits.at += zeros + 1 + width
    return ((high + zeros - 1) << width) + (word << zeros >> (63 - width))


cdef inline uint32_t integer(Bits *bits, uint32_t width) noexcept nogil:
    cdef uint32_t folded = natural(bits, width + 1)
    return (folded >> 1) ^ -(folded & 1)


cdef inline uint32_t number(Bits *bits) noexcept nogil:
    """One that states its own width."""
    return natural(bits, min(natural(bits, 2), 32))


cdef bint predict(Bits *bits, int command, uint32_t *x, int size, uint32_t mean, int version) noexcept nogil:
    """Fills `x`, before which lies the channel's history."""
    cdef uint32_t width = 0 if command == ZERO else natural(bits, 3), total
    cdef uint32_t[HISTORY] factors
    cdef int at, lag, order
    if width > 31:
        return False
    if command == LPC:
        order = natural(bits, 2)
        if not 0 <= order <= HISTORY:
            return False
        for lag in range(order):
            factors[lag] = integer(bits, LPC_POINT)
            x[-1 - lag] -= mean
        for at in range(size):
            total = 1 << LPC_POINT if version > 1 else 0
            for lag in range(order):
                total += factors[lag] * x[at - 1 - lag]
            x[at] = integer(bits, width) + (<int32_t> total >> LPC_POINT)
        for at in range(size):
            x[at] += mean
        return True
    for at in range(size):
        if command == ZERO:
            x[at] = 0
        elif command == DIFF0:
            x[at] = integer(bits, width) + mean
        elif command == DIFF1:
            x[at] = integer(bits, width) + x[at - 1]
        elif command == DIFF2:
            x[at] = integer(bits, width) + 2 * x[at - 1] - x[at - 2]
        else:
            x[at] = integer(bits, width) + 3 * (x[at - 1] - x[at - 2]) + x[at - 3]
    return True


cdef inline int64_t average(const int32_t *values, int count, int version) noexcept nogil:
    cdef int64_t total = count // 2 if version > 1 else 0
    cdef int at
    for at in range(count):
        total += values[at]
    return total // count if count else 0


cdef bint emit(
    const int32_t *x, int size, uint32_t shift, const int16_t[:, ::1] codes, int16_t *out, int stride
) noexcept nogil:
    cdef int64_t value
    cdef int at
    if codes.shape[0] and shift >= codes.shape[0]:
        return False
    for at in range(size):
        if not codes.shape[0]:
            value = x[at] * (<int64_t> 1 << shift)
        elif not -128 <= x[at] < 128 or codes[shift, 128 + x[at]] == UNUSED:
            return False
        else:
            value = codes[shift, 128 + x[at]]
        if value != <int16_t> value:
            return False
        out[at * stride] = value
    return True


cdef Py_ssize_t run(
    Bits *bits,
    int version,
    uint32_t size,
    int kept_means,
    const int16_t[:, ::1] codes,
    int32_t[:, ::1] blocks,
    int32_t[:, ::1] means,
    int16_t[:, ::1] out,
) noexcept nogil:
    """The samples that each channel got, or -1."""
    cdef Py_ssize_t done = 0
    cdef uint32_t command, shift = 0, scale
    cdef int channel = 0
    cdef int32_t *x
    while bits.at <= bits.size:
        command = natural(bits, 2)
        if command == QUIT:
            return -1 if channel else done
        if command == BLOCK_SIZE and not channel:
            size = number(bits)
        elif command == BIT_SHIFT:
            shift = natural(bits, 2)
        elif command == VERBATIM:
            for _ in range(min(natural(bits, 5), bits.size)):
                natural(bits, 8)
                if bits.at > bits.size:
                    break
        elif command > ZERO or command == BLOCK_SIZE or shift > 16:
            return -1
        elif not 0 < size <= min(LONGEST_BLOCK, out.shape[0] - done):
            return -1
        else:
            x, scale = &blocks[channel, HISTORY], shift if version > 1 else 0
            mean = average(&means[channel, 0], kept_means, version) >> scale
            if not predict(bits, command, <uint32_t *> x, size, mean, version):
                return -1
            if not emit(x, size, shift, codes, &out[done, channel], out.shape[1]):
                return -1
            memmove(&means[channel, 1], &means[channel, 0], (MOST_MEANS - 1) * sizeof(int32_t))
            means[channel, 0] = average(x, size, version) * (1 << scale)
            memmove(x - HISTORY, x + size - HISTORY, HISTORY * sizeof(int32_t))
            channel = (channel + 1) % out.shape[1]
            done += 0 if channel else size
    return -1


@cache
def companded_codes(int stream_type):
    """[shift, 128 + value]. A value is a rank among the levels that the shift leaves whole."""
    if stream_type == 9:
        return np.int16([[*(np.arange(128)[::-1] ^ 0x55), *(np.arange(128) ^ 0xD5)]])
    exponents, mantissas = np.divmod(np.arange(128), 16)
    levels = np.round(16.5 + mantissas - 16.5 / 2**exponents).astype(int) << exponents
    codes = np.full((13, 256), UNUSED, np.int16)
    for shift, row in enumerate(codes):
        whole = np.flatnonzero(levels % 2**shift == 0)
        row[128 : 128 + len(whole)] = 0xFF - whole
        # Minus zero comes first in the later type, and last in the earlier.
        row[128 - len(whole) : 128] = np.roll(0x7F - whole[::-1], stream_type == 0)
    return codes


def decode(bytes stream, Py_ssize_t count, int channels):
    """The coding, and int16 [count, channels] of samples or of their codes."""
    if stream[:4] != b"ajkg" or len(stream) < 5:
        raise ValueError(DAMAGED if len(stream) > 4 else CUT)
    cdef int version = stream[4]
    if version not in (1, 2):
        raise ValueError(f"shorten version {version} is not read")
    padded = stream[5:] + bytes(8)
    cdef Bits bits = Bits(padded, 8 * (len(stream) - 5), 0)
    stream_type, own_channels, size, _, kept_means, skipped = [number(&bits) for _ in range(6)]
    if bits.at > bits.size:
        raise ValueError(CUT)
    if stream_type not in CODINGS:
        raise ValueError(f"shorten's sample type {stream_type} is not read")
    if own_channels != channels or channels < 1 or kept_means > MOST_MEANS or skipped:
        raise ValueError(DAMAGED)

    is_pcm = CODINGS[stream_type] == "pcm"
    cdef int16_t[:, ::1] codes = np.empty((0, 256), np.int16) if is_pcm else companded_codes(stream_type)
    cdef int32_t[:, ::1] blocks = np.zeros((channels, HISTORY + LONGEST_BLOCK), np.int32)
    cdef int32_t[:, ::1] means = np.zeros((channels, MOST_MEANS), np.int32)
    cdef int16_t[:, ::1] out = np.empty((count, channels), np.int16)
    cdef uint32_t first_size = size, kept = kept_means
    cdef Py_ssize_t done
    with nogil:
        done = run(&bits, version, first_size, kept, codes, blocks, means, out)
    if done != count or bits.at > bits.size:
        raise ValueError(CUT if done >= 0 or bits.at > bits.size else DAMAGED)
    return CODINGS[stream_type], out.base
