"""Splits lines into numbered words and numbers.

A trial list repeats few ids millions of times. Numbering them while splitting is several times as
quick as any data frame's reading and joining of them as text.
"""

import numpy as np

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport NAN, isfinite, isnan
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport strtod
from libc.string cimport memchr, memcpy


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void *)

OPEN_QUOTE = -1

cdef double[23] POWERS = [10.0**power for power in range(23)]


cdef struct Text:
    const char *start
    Py_ssize_t size


cdef struct Wanted:
    Text text
    uint64_t hash
    int32_t *number


cdef class Words:
    """Numbers each new word; 0 is the empty one."""

    cdef readonly list known
    cdef int32_t[::1] records  # each word's number, size and letters
    cdef int64_t end
    cdef int64_t[::1] slots  # a hash table of places in the records, at most a quarter full
    cdef Wanted[64] wanted
    cdef int waiting

    def __init__(self):
        self.known, self.end = [""], 1
        self.records, self.slots = np.empty(256, np.int32), np.zeros(64, np.int64)

    def numbers(self, words):
        cdef Text text
        cdef int32_t[::1] found = np.zeros(len(words), np.int32)
        cdef Py_ssize_t at
        for at, word in enumerate(words):
            text.start = PyUnicode_AsUTF8AndSize(word, &text.size)
            found[at] = self.number(text, hashed(text)) if text.size else 0
        return found.base

    cdef inline int ask(self, Text text, int32_t *number) except -1:
        """Answers come in batches, so that the waits for memory overlap."""
        cdef uint64_t hash = hashed(text)
        prefetch(&self.slots[hash & (self.slots.shape[0] - 1)])
        cdef Wanted *one = &self.wanted[self.waiting]
        one.text, one.hash, one.number = text, hash, number
        self.waiting += 1
        return self.answer() if self.waiting == 64 else 0

    cdef int answer(self) except -1:
        cdef int at, count = self.waiting
        cdef int32_t *record
        self.waiting = 0
        for at in range(count):
            record = &self.records[self.slots[self.wanted[at].hash & (self.slots.shape[0] - 1)]]
            prefetch(record)
            prefetch(record + 2 + self.wanted[at].text.size // 4)
        for at in range(count):
            self.wanted[at].number[0] = self.number(self.wanted[at].text, self.wanted[at].hash)
        return 0

    cdef inline Text word(self, int64_t place) noexcept:
        return Text(<char *> &self.records[place + 2], self.records[place + 1])

    cdef inline int64_t *slot(self, Text text, uint64_t hash) noexcept:
        cdef size_t mask = self.slots.shape[0] - 1, at = hash & mask
        while self.slots[at] and not equal(self.word(self.slots[at]), text):
            at = (at + 1) & mask
        return &self.slots[at]

    cdef inline int32_t number(self, Text text, uint64_t hash) except -1:
        cdef int64_t place = self.slot(text, hash)[0]
        return self.records[place] if place else self.add(text)

    cdef int32_t add(self, Text text) except -1:
        word = text.start[: text.size].decode()
        if word != word.strip():  # of blanks beyond ASCII's
            return self.numbers([word.strip()])[0]
        cdef int64_t old, place = self.end
        self.end += 2 + (text.size + 3) // 4
        if self.end > self.records.shape[0]:
            self.records = np.resize(self.records, 2 * self.end)
        if 4 * len(self.known) == self.slots.shape[0]:
            places, self.slots = self.slots.base, np.zeros(2 * self.slots.shape[0], np.int64)
            for old in np.sort(places[places > 0]):
                self.slot(self.word(old), hashed(self.word(old)))[0] = old
        self.records[place], self.records[place + 1] = len(self.known), text.size
        memcpy(&self.records[place + 2], text.start, text.size)
        self.slot(text, hashed(text))[0] = place
        self.known.append(word)
        return self.records[place]


cdef inline bint equal(Text one, Text other) noexcept:
    """For words this short, a call of `memcmp` costs more than the comparing."""
    cdef Py_ssize_t at = 0, last = one.size - 8
    cdef uint64_t differ = 0
    if one.size != other.size or last < 0:
        return one.size == other.size and few(one) == few(other)
    while at < last:
        differ, at = differ | eight(one.start + at) ^ eight(other.start + at), at + 8
    return not differ | eight(one.start + last) ^ eight(other.start + last)


cdef inline uint64_t eight(const char *start) noexcept:
    cdef uint64_t letters = 0
    memcpy(&letters, start, 8)
    return letters


cdef inline uint64_t few(Text text) noexcept:
    """All of one to seven letters, some of them twice."""
    cdef uint32_t first = 0, last = 0
    cdef const unsigned char *letters = <const unsigned char *> text.start
    if text.size < 4:
        return letters[0] | letters[text.size >> 1] << 8 | letters[text.size - 1] << 16
    memcpy(&first, letters, 4)
    memcpy(&last, letters + text.size - 4, 4)
    return <uint64_t> first << 32 | last


cdef inline uint64_t hashed(Text text) noexcept:
    cdef uint64_t total = text.size, odd = 0x9E3779B97F4A7C15
    cdef Py_ssize_t at = 0, last = text.size - 8
    while at < last:
        total, at = (total ^ eight(text.start + at)) * odd, at + 8
        total ^= total >> 32
    total = (total ^ (few(text) if last < 0 else eight(text.start + last))) * odd
    return (total ^ total >> 32) * odd >> 32


cdef inline double parsed(Text text, char point) noexcept:
    """NaN unless all of it is a finite decimal number."""
    cdef uint64_t digits = 0
    cdef Py_ssize_t at, places = 0, first = text.size and text.start[0] == b"-"
    cdef bint has_point = False
    for at in range(first, text.size):
        if b"0" <= text.start[at] <= b"9":
            digits, places = 10 * digits + (text.start[at] - 48), places + has_point
        elif text.start[at] == point and not has_point:
            has_point = True
        else:
            return parsed_slowly(text, point)
    if not 0 < text.size - first - has_point <= 15:  # so both are exact, and rounded once
        return parsed_slowly(text, point)
    return (1 - 2 * first) * <double> <int64_t> digits / POWERS[places]


cdef double parsed_slowly(Text text, char point) noexcept:
    cdef char[400] copy
    cdef char *end
    cdef Py_ssize_t at
    if not 0 < text.size < 400:
        return NAN
    for at in range(text.size):
        if text.start[at] != point and text.start[at] not in b"0123456789+-eE":
            return NAN
        copy[at] = b"." if text.start[at] == point else text.start[at]
    copy[text.size] = 0
    cdef double value = strtod(copy, &end)
    return value if end == copy + text.size and isfinite(value) else NAN


cdef inline const char *find(const char *start, const char *end, char wanted) noexcept:
    cdef const char *found = <const char *> memchr(start, wanted, end - start)
    return found if found else end


cdef inline Text stripped(const char *start, const char *end) noexcept:
    while start < end and start[0] in b" \t":
        start += 1
    while start < end and (end - 1)[0] in b" \t":
        end -= 1
    return Text(start, end - start)


cdef const char *unquote(const char *at, const char *end, char separator, char *out, Text *cell) noexcept:
    """From after the opening quote to the cell's end; NULL if the line ends first."""
    cdef bint inside = True
    cdef Py_ssize_t size = 0
    while at < end and (inside or at[0] != separator):
        if inside and at[0] == b'"':
            at += 1
            inside = at < end and at[0] == b'"'
            if not inside:
                continue
        out[size] = at[0]
        at, size = at + 1, size + 1
    cell[0] = stripped(out, out + size)
    if inside:
        return NULL
    return at


def split(str lines, str between, Words words, int width, int numeric=-1, str decimal="."):
    """For each of the lines, which end in line feeds: its count, its words and its number.

    A count is of the cells up to the last that is not empty, or `OPEN_QUOTE`. The words are
    [width, lines]. The column `numeric` has a word only where its number is NaN.
    """
    cdef char separator = ord(between), point = ord(decimal)
    if separator == b" ":
        lines = lines.replace("\t", " ")
    cdef Py_ssize_t size, line, count = 0, column
    cdef const char *text = PyUnicode_AsUTF8AndSize(lines, &size)
    cdef const char *at = find(text, text + size, b"\n")
    cdef const char *end
    cdef const char *after
    while at < text + size:
        at, count = find(at + 1, text + size, b"\n"), count + 1
    cdef int32_t[::1] counts = np.zeros(count, np.int32)
    cdef int32_t[:, ::1] found = np.zeros((width, count), np.int32)
    cdef double[::1] numbers = np.full(count if numeric >= 0 else 0, np.nan)
    cdef char[::1] scratch = np.empty(size + 1, np.int8)
    cdef Text cell
    at = text
    for line in range(count):
        end, column = find(at, text + size, b"\n"), 0
        while at < end:
            if at[0] == b" ":
                at += 1
                continue
            if at[0] != b'"':
                after = find(at, end, separator)
                cell = stripped(at, after)
            else:
                after = unquote(at + 1, end, separator, &scratch[at - text], &cell)
                if not after:
                    counts[line] = OPEN_QUOTE
                    break
            if column == numeric:
                numbers[line] = parsed(cell, point)
            if cell.size and column < width and (column != numeric or isnan(numbers[line])):
                words.ask(cell, &found[column, line])
            at, column = after + 1, column + 1
            if cell.size:
                counts[line] = column
        at = end + 1
    words.answer()
    return counts.base, found.base, numbers.base
