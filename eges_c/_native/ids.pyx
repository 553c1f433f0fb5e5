"""Ids packed as text, and a hash index over them. An integer is its decimal digits, so 7 matches "7"."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GetItem
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from eges_c._native.prefetch cimport prefetch

ctypedef fused integer:
    int64_t
    uint64_t

cdef enum:
    BATCH = 64  # ids whose cache misses overlap
    BLOCK = 16384  # ids packed at a time, so that they stay in the cache

cdef struct Slot:
    uint32_t hash
    int32_t place  # row + 1, so that fresh zeroed memory is empty

# Differs between processes, so no input collides in all of them. Rows never depend on it.
cdef uint64_t SALT = <uint64_t><int64_t>hash("eges")


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    value *= 0x9E3779B97F4A7C15ULL
    return value ^ (value >> 32)


cdef inline uint32_t hash_text(const uint8_t* text, int64_t size) noexcept nogil:
    cdef uint64_t state = SALT + <uint64_t>size * 0xBF58476D1CE4E5B9ULL, word = 0
    cdef uint32_t head, tail
    cdef int64_t i
    if size > 8:
        for i in range(0, size - 8, 8):
            memcpy(&word, text + i, 8)
            state = mix(mix(state ^ word))
        memcpy(&word, text + size - 8, 8)
    elif size >= 4:
        memcpy(&head, text, 4)
        memcpy(&tail, text + size - 4, 4)
        word = <uint64_t>head << 32 | tail
    elif size:
        word = text[0] << 16 | text[size >> 1] << 8 | text[size - 1]
    return <uint32_t>(mix(mix(state ^ word)) >> 32)


cdef object with_room(array, int64_t used, int64_t size):
    grown = np.empty(size, array.dtype)
    grown[:used] = array[:used]
    return grown


cdef class PackedIds:
    """A growing list of ids. Arrays given to it are read, and never written."""

    cdef tuple storage
    cdef uint8_t* text
    cdef int64_t* offsets
    cdef uint8_t* integral
    cdef int64_t size, capacity, text_capacity

    def __init__(self, text=None, offsets=None, integral=None):
        if text is None:
            self.adopt(np.empty(256, np.uint8), np.zeros(17, np.int64), np.empty(16, np.uint8))
        else:
            self.adopt(text, offsets, integral)
            self.size = self.capacity

    def __len__(self):
        return self.size

    cdef int adopt(self, text, offsets, integral) except -1:
        cdef const uint8_t[::1] text_view = text, integral_view = integral
        cdef const int64_t[::1] offsets_view = offsets
        self.storage = text, offsets, integral
        self.text, self.text_capacity = <uint8_t*>&text_view[0], text_view.shape[0]
        self.integral, self.capacity = <uint8_t*>&integral_view[0], integral_view.shape[0]
        self.offsets = <int64_t*>&offsets_view[0]
        return 0

    cdef int grow(self, int64_t extra_text) except -1:
        cdef int64_t used = self.offsets[self.size], capacity = 4 * self.size + 16
        text, offsets, integral = self.storage
        return self.adopt(
            with_room(text, used, 4 * used + extra_text + 256),
            with_room(offsets, self.size + 1, capacity + 1),
            with_room(integral, self.size, capacity),
        )

    cdef inline int append_text(self, const void* text, int64_t size, bint integral) except -1:
        cdef int64_t start = self.offsets[self.size]
        if self.size == self.capacity or start + size > self.text_capacity:
            self.grow(size)
        memcpy(self.text + start, text, size)
        self.integral[self.size] = integral
        self.size += 1
        self.offsets[self.size] = start + size
        return 0

    cdef inline int append_from(self, PackedIds other, int64_t row) except -1:
        cdef int64_t start = other.offsets[row]
        return self.append_text(other.text + start, other.offsets[row + 1] - start, other.integral[row])

    cdef inline int append_integer(self, uint64_t bits, bint negative) except -1:
        cdef uint8_t[20] digits
        cdef int start = 20
        cdef uint64_t rest = -bits if negative else bits
        while rest or start == 20:
            start -= 1
            digits[start] = c"0" + rest % 10
            rest //= 10
        if negative:
            start -= 1
            digits[start] = c"-"
        return self.append_text(&digits[start], 20 - start, True)

    cdef inline int append_string(self, key, bint integral) except -1:
        cdef Py_ssize_t size
        cdef const char* text = PyUnicode_AsUTF8AndSize(key, &size)
        return self.append_text(text, size, integral)

    cdef inline int append(self, key) except -1:
        cdef int overflow
        cdef int64_t value
        if type(key) is str:
            return self.append_string(key, False)
        if type(key) is int:
            value = PyLong_AsLongLongAndOverflow(key, &overflow)
            if not overflow:
                return self.append_integer(value, value < 0)
        return self.append_unusual(key)

    cdef int append_unusual(self, key) except -1:
        if isinstance(key, str):
            return self.append_string(key, False)
        if isinstance(key, bool) or not isinstance(key, (int, np.integer)):
            raise TypeError(f"an id is a string or an integer, not {type(key).__name__}: {key!r:.80}")
        return self.append_string(str(int(key)), True)

    cdef int append_list(self, list keys, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t i
        for i in range(start, min(stop, start + 16)):
            prefetch(PyList_GetItem(keys, i))
        try:
            for i in range(start, stop):
                if i + 16 < stop:
                    prefetch(PyList_GetItem(keys, i + 16))
                self.append(<object>PyList_GetItem(keys, i))
        except UnicodeEncodeError as error:
            raise ValueError(f"the id {error.object!r:.80} holds a lone surrogate, so is not text") from None
        return 0

    def arrays(self):
        """Return views of the text, the offsets into it, and which ids were given as integers."""
        text, offsets, integral = self.storage
        return text[:self.offsets[self.size]], offsets[:self.size + 1], integral[:self.size]

    cdef inline int check(self, int64_t row) except -1:
        if not 0 <= row < self.size:
            raise IndexError(f"row {row} is outside a vocabulary of {self.size} ids")
        return 0

    cpdef object key(self, int64_t row):
        self.check(row)
        cdef int64_t start = self.offsets[row]
        text = PyUnicode_DecodeUTF8(<char*>self.text + start, self.offsets[row + 1] - start, NULL)
        return int(text) if self.integral[row] else text

    def keys(self, const int64_t[:] rows):
        cdef Py_ssize_t i
        return [self.key(rows[i]) for i in range(rows.shape[0])]

    def take(self, const int64_t[:] rows):
        cdef PackedIds taken = PackedIds()
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            self.check(rows[i])
            taken.append_from(self, rows[i])
        return taken

    def well_formed(self):
        """Tell whether each id starts at a character, and each integer is spelled as Python spells it."""
        cdef int64_t row, start, stop, i
        for row in range(self.size):
            start, stop = self.offsets[row], self.offsets[row + 1]
            if self.integral[row]:
                i = start + (start < stop and self.text[start] == c"-")
                if i == stop or (self.text[i] == c"0" and stop - start > 1):
                    return False
                while i < stop and c"0" <= self.text[i] <= c"9":
                    i += 1
                if i < stop:
                    return False
            elif start < stop and self.text[start] & 0xC0 == 0x80:
                return False
        return True


cdef class IdIndex:
    """Rows of distinct ids, by linear probing. It holds the GIL, so threads may share it for `find`."""

    cdef readonly PackedIds ids
    cdef Slot[::1] slots
    cdef uint32_t mask
    cdef bint has_branch, owns_ids  # the second: no other index can append to their storage

    def __init__(self, PackedIds ids not None):
        self.ids = ids
        self.rebuild()

    def branch(self):
        """Return an index that can grow without changing this one, which must then grow no more.

        The first branch shares this one's memory. It writes only to places that are empty here.
        """
        cdef IdIndex other
        if self.has_branch:
            return IdIndex(PackedIds(*self.ids.arrays()))
        other, self.has_branch = IdIndex(PackedIds()), True
        other.slots, other.mask = self.slots, self.mask
        text, offsets, integral = self.ids.storage if self.owns_ids else self.ids.arrays()
        other.ids.adopt(text, offsets, integral)
        other.ids.size, other.owns_ids = self.ids.size, True
        return other

    cdef inline int32_t place(self, const Slot* slot) noexcept:
        return slot.place if slot.place <= self.ids.size else 0  # or else a branch has filled it

    cdef int rebuild(self) except -1:
        cdef int64_t n_slots = 1 << int(2 * (self.ids.size + BATCH) - 1).bit_length(), first, i
        cdef uint32_t[BATCH] hashes
        cdef Slot* slot
        self.slots = np.zeros(n_slots, [("hash", np.uint32), ("place", np.int32)])
        self.mask = <uint32_t>(n_slots - 1)
        for first in range(0, self.ids.size, BATCH):
            for i in range(self.hash_batch(self.ids, first, hashes)):
                slot = self.probe(self.ids, first + i, hashes[i])
                if slot.place:
                    raise ValueError(f"the id {self.ids.key(first + i)!r} is listed more than once")
                slot[0] = Slot(hashes[i], first + i + 1)
        return 0

    cdef inline int hash_batch(self, PackedIds keys, int64_t first, uint32_t* hashes) noexcept:
        cdef int count = min(<int64_t>BATCH, keys.size - first), i
        cdef const int64_t* offsets = keys.offsets + first
        for i in range(count):
            hashes[i] = hash_text(keys.text + offsets[i], offsets[i + 1] - offsets[i])
            prefetch(&self.slots[hashes[i] & self.mask])
        return count

    cdef inline void fetch_batch(self, const uint32_t* hashes, int count) noexcept:
        cdef int32_t[BATCH] places
        cdef int i
        for i in range(count):
            places[i] = self.place(&self.slots[hashes[i] & self.mask])
            prefetch(self.ids.offsets + places[i])
        for i in range(count):
            prefetch(self.ids.text + self.ids.offsets[places[i] - (places[i] > 0)])

    cdef inline Slot* probe(self, PackedIds keys, int64_t which, uint32_t code) noexcept:
        """Return the slot that holds one of `keys`, or the empty one where it belongs."""
        cdef int64_t start = keys.offsets[which], size = keys.offsets[which + 1] - start
        cdef uint32_t position = code
        cdef Slot* slot
        cdef const int64_t* span
        while True:
            slot = &self.slots[position & self.mask]
            if not self.place(slot):
                return slot
            if slot.hash == code:
                span = self.ids.offsets + slot.place - 1
                if span[1] - span[0] == size and not memcmp(self.ids.text + span[0], keys.text + start, size):
                    return slot
            position += 1

    def find(self, PackedIds keys not None, bint add=False):
        """Return the row of each key. An unknown key gets the next row if `add`, and otherwise -1."""
        result = np.empty(keys.size, np.int32)
        cdef int32_t[::1] rows = result
        cdef uint32_t[BATCH] hashes
        cdef int64_t first, i
        cdef int count
        cdef Slot* slot
        for first in range(0, keys.size, BATCH):
            PyErr_CheckSignals()
            if add and 2 * (self.ids.size + BATCH) > self.slots.shape[0]:
                if self.ids.size > INT32_MAX - 2 * BATCH:
                    raise ValueError("a vocabulary holds at most 2.1 billion ids")
                self.rebuild()
            count = self.hash_batch(keys, first, hashes)
            self.fetch_batch(hashes, count)
            for i in range(count):
                slot = self.probe(keys, first + i, hashes[i])
                if add and not slot.place:
                    self.ids.append_from(keys, first + i)
                    slot[0] = Slot(hashes[i], self.ids.size)
                rows[first + i] = self.place(slot) - 1
        return result

    def find_one(self, key):
        cdef PackedIds packed = PackedIds()
        packed.append_list([key], 0, 1)
        return self.place(self.probe(packed, 0, hash_text(packed.text, packed.offsets[1]))) - 1


def pack_integers(const integer[:] values):
    cdef PackedIds packed = PackedIds()
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        packed.append_integer(values[i], integer is int64_t and <int64_t>values[i] < 0)
    return packed


def pack_sequences(sequences, as_list):
    """Yield blocks of ids, each with the positions in it where sequences end. The next block reuses it."""
    cdef PackedIds block = PackedIds()
    cdef Py_ssize_t start, stop, size, n_ends = 0
    cdef list keys
    ends = np.empty(BLOCK, np.int64)
    cdef int64_t[::1] ends_view = ends
    for sequence in sequences:
        keys = sequence if type(sequence) is list else as_list(sequence)
        start, size = 0, len(keys)
        while start < size:
            if block.size == BLOCK:
                yield block, ends[:n_ends]
                block.size = n_ends = 0
            stop = min(size, start + BLOCK - block.size)
            block.append_list(keys, start, stop)
            start = stop
        if size:
            ends_view[n_ends] = block.size
            n_ends += 1
    yield block, ends[:n_ends]


def pack_words(const uint8_t[::1] text):
    """Split at ASCII white space. Return the words, where lines end among them, and the bytes consumed.

    A last word that no white space follows may be incomplete, and is left.
    """
    cdef PackedIds words = PackedIds()
    ends = np.empty(text.shape[0], np.int64)
    cdef int64_t[::1] ends_view = ends
    cdef Py_ssize_t start = 0, n_ends = 0, i
    for i in range(text.shape[0]):
        if text[i] <= c" " and (text[i] == c" " or c"\t" <= text[i] <= c"\r"):
            if start < i:
                words.append_text(&text[start], i - start, False)
            if text[i] == c"\n":
                ends_view[n_ends] = words.size
                n_ends += 1
            start = i + 1
    return words, ends[:n_ends], start
