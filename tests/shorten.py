"""A shorten encoder that uses every command, and SPHERE headers. FFmpeg checks its streams."""

import numpy as np

DIFFERENCES = [[], [1], [2, -1], [3, -3, 1]]
LPC, ZERO = 7, 8
FACTORS = [40, -14, 3]  # in 32nds


def sphere(data, count, channels=1, coding="pcm", width=2, order="01", rate=8000, **more):
    fields = {
        "sample_count": count,
        "channel_count": channels,
        "sample_rate": rate,
        "sample_n_bytes": width,
        "sample_byte_format": order,
        "sample_coding": coding,
    } | more
    lines = [
        f"{name} {'-i' if isinstance(one, int) else f'-s{len(one)}'} {one}"
        for name, one in fields.items()
        if one is not None
    ]
    return "\n".join(["NIST_1A", "   1024", *lines, "end_head", ""]).encode().ljust(1024) + data


def natural(value, width):
    return "0" * (value >> width) + format(value % 2**width | 2**width, "b")


def integer(value, width):
    return natural(2 * value if value >= 0 else -2 * value - 1, width + 1)


def number(value):
    return natural(value.bit_length(), 2) + natural(value, value.bit_length())


def truncated(total, count):
    return abs(total) // count * (1 if total > 0 else -1)


def encode(samples, stream_type=5, commands=(0, 1, 2, 3, LPC), shift=0, size=256):
    """Version 2, of integers [count, channels] that the `shift` leaves whole."""
    channels = samples.shape[1]
    bits = [*map(number, [stream_type, channels, size, len(FACTORS), 4, 0])]
    bits += [natural(6, 2), natural(shift, 2)]
    pasts, means = [[0] * 3 for _ in range(channels)], [[0] * 4 for _ in range(channels)]
    for turn, at in enumerate(range(0, len(samples), size)):
        blocks = (samples[at : at + size].T >> shift).tolist()
        if len(blocks[0]) < size:
            bits += [natural(5, 2), number(len(blocks[0]))]
        for block, past, recent in zip(blocks, pasts, means, strict=True):
            command = commands[turn % len(commands)] if any(block) else ZERO
            bits += block_bits(command, block, past, truncated(2 + sum(recent), 4) >> shift)
            past[:] = (past + block)[-3:]
            recent[:] = [*recent[1:], truncated(len(block) // 2 + sum(block), len(block)) << shift]
    text = "".join([*bits, natural(4, 2)])
    text += "0" * (-len(text) % 32)
    return b"ajkg\2" + int(text, 2).to_bytes(len(text) // 8)


def block_bits(command, block, past, mean):
    if command == ZERO:
        return [natural(ZERO, 2)]
    values = np.array(past + block) - (mean if command in (0, LPC) else 0)
    factors = FACTORS if command == LPC else DIFFERENCES[command]
    predicted = sum(one * values[2 - lag : -1 - lag] for lag, one in enumerate(factors))
    left = values[3:] - ((predicted + 32) >> 5 if command == LPC else predicted)
    width = int(abs(left).mean()).bit_length()
    stated = [natural(3, 2), *(integer(one, 5) for one in FACTORS)] * (command == LPC)
    codes = (integer(one, width) for one in left.tolist())
    return [natural(command, 2), natural(width, 3), *stated, *codes]
