"""The records of the word2vec formats: an id, a space, and a vector as decimal text or as raw floats.

Ids that were read come as one text in which each ends with a newline. Numbers read back to the same bits.

Numbers are printed and parsed here for speed: pyarrow takes twice as long for either, NumPy's `loadtxt`
twice as long to parse, and Python's "%.9g" four times as long to print.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.math cimport fabs, frexp, isfinite, signbit
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy

cdef enum:
    REACH = 70  # of the table of powers of ten
    NUMBER_BYTES = 20  # the most that one number takes, with its separator

cdef double TENS[2 * REACH + 1]
for _power in range(-REACH, REACH + 1):
    TENS[REACH + _power] = float(f"1e{_power}")


cdef inline bint is_blank(char c) noexcept:
    return c == c' ' or c == c'\t'


cdef inline bint is_digit(char c) noexcept:
    return c'0' <= c <= c'9'


cdef inline bint nearest_float(uint64_t digits, Py_ssize_t power, float* out) noexcept:
    """Round digits * 10^power. Fail near the midpoint of two floats, where the product's own error counts."""
    cdef uint64_t bits
    if not -REACH <= power <= REACH:
        return False
    cdef double value = digits * TENS[REACH + power]
    memcpy(&bits, &value, 8)
    out[0] = <float>value
    return digits == 0 or (1.2e-38 < value < 3.4e38 and (bits + 8 - (1 << 28)) % (1 << 29) > 16)


cdef const char* read_number(const char* start, float* out) except NULL:
    """Return the end of the number at `start`. A newline lies somewhere ahead."""
    cdef const char* at = start + (start[0] == c'-')
    cdef const char* mark = at
    cdef uint64_t digits = 0
    cdef Py_ssize_t count, power = 0, exponent = 0
    while is_digit(at[0]):
        digits, at = 10 * digits + at[0] - c'0', at + 1
    count = at - mark
    if at[0] == c'.':
        at = mark = at + 1
        while is_digit(at[0]):
            digits, at = 10 * digits + at[0] - c'0', at + 1
        count, power = count + (at - mark), mark - at
    if (at[0] == c'e' or at[0] == c'E') and (at[1] == c'-' or at[1] == c'+') and is_digit(at[2]):
        mark, at = at + 1, at + 2
        while is_digit(at[0]) and exponent < 1000:
            exponent, at = 10 * exponent + at[0] - c'0', at + 1
        power += -exponent if mark[0] == c'-' else exponent
    if 0 < count < 20 and (is_blank(at[0]) or at[0] == c'\n') and nearest_float(digits, power, out):
        out[0] *= 1 - 2 * (start[0] == c'-')
        return at
    while not is_blank(at[0]) and at[0] != c'\n':
        at += 1
    word = PyBytes_FromStringAndSize(start, at - start)
    try:
        out[0] = float(word)
    except ValueError:
        hint = "An id cannot hold a space, and the decimal mark is a point"
        raise ValueError(f"{word[:40].decode(errors='replace')!r} is not a number. {hint}") from None
    return at


cdef char* write_number(float value, char* at) except NULL:
    cdef double size = fabs(value)
    cdef int power, count, i, point
    cdef uint32_t digits = 0
    cdef float back
    cdef char[12] text
    if size == 0 or not isfinite(value):
        word = repr(value).encode()
        memcpy(at, <const char*>word, len(word))
        return at + len(word)
    at[0] = c'-'
    at += signbit(value) != 0
    frexp(size, &power)
    power = ((power - 1) * 1233 >> 12) - 1
    while size >= TENS[REACH + power + 1]:
        power += 1
    for count in range(6, 10):  # nine digits always suffice, and fewer than six show as trailing zeros
        digits = <uint32_t>(size * TENS[REACH + count - 1 - power] + 0.5)
        if nearest_float(digits, power + 1 - count, &back) and back == size:
            break
    if digits >= TENS[REACH + count]:
        digits, power = digits // 10, power + 1
    for i in range(count - 1, -1, -1):
        text[i], digits = c'0' + digits % 10, digits // 10
    point = power + 1 if -5 < power < 5 else 1
    while count > max(point + 1, 1) and text[count - 1] == c'0':
        count -= 1
    if point <= 0:
        memcpy(at, b"0.000", 5)
        memcpy(at + 2 - point, text, 9)
        return at + 2 - point + count
    memcpy(at, text, point)
    at[point] = c'.'
    memcpy(at + point + 1, text + point, count - point)
    at += count + 1
    if point == power + 1:
        return at
    at[0], at[1] = c'e', c'-' if power < 0 else c'+'
    at[2], at[3] = c'0' + abs(power) // 10, c'0' + abs(power) % 10
    return at + 4


def read_text(bytes data, float[:, ::1] out, Py_ssize_t line):
    """Fill `out` from whole lines, as far as both go. Return the ids, the bytes used and the next line."""
    cdef const char* start = data
    cdef const char* end = start + data.rfind(b"\n") + 1
    cdef const char* at = start
    cdef const char* key
    cdef Py_ssize_t row = 0, found, length, dims = out.shape[1]
    cdef float value
    keys = bytearray()
    try:
        while at < end and row < out.shape[0]:
            key, found = at, 0
            while not is_blank(at[0]) and at[0] != c'\n':
                at += 1
            length = at - key
            while at[0] != c'\n':
                if is_blank(at[0]):
                    at += 1
                    continue
                at = read_number(at, &out[row, found] if found < dims else &value)
                found += 1
            if found or length:
                if found != dims:
                    raise ValueError(f"expected an id and {dims} numbers, but found {found} numbers")
                keys += key[:length] + b"\n"
                row += 1
            at, line = at + 1, line + 1
    except ValueError as error:
        raise ValueError(f"line {line}: {error}") from None
    return keys, at - start, line


def read_binary(bytes data, float[:, ::1] out):
    """Fill `out` from whole records, as far as both go. Return the ids and the bytes used."""
    cdef const char* start = data
    cdef const char* end = start + len(data)
    cdef const char* at = start
    cdef const char* space
    cdef Py_ssize_t row, size = 4 * out.shape[1]
    keys = bytearray()
    for row in range(out.shape[0]):
        while at < end and at[0] == c'\n':
            at += 1
        space = <const char*>memchr(at, c' ', end - at)
        if space == NULL or end - space <= size:
            break
        if memchr(at, c'\n', space - at):
            raise ValueError("an id holds a line break: the file is damaged, or needs binary=False")
        keys += at[:space - at] + b"\n"
        memcpy(&out[row, 0], space + 1, size)
        at = space + 1 + size
    return keys, at - start


def write(bytes prefix, const unsigned char[::1] text, const int64_t[::1] offsets,
          const float[:, ::1] vectors, bint binary):
    """Return the records of these vectors, whose ids are the spans of `text` between `offsets`."""
    cdef Py_ssize_t row, i, dims = vectors.shape[1], lead = len(prefix)
    cdef Py_ssize_t longest = lead + 2 + dims * (4 if binary else NUMBER_BYTES)
    records = bytearray(text.shape[0] + vectors.shape[0] * longest + 16)
    cdef char* start = records
    cdef char* at = start
    cdef const char* opening = prefix
    for row in range(vectors.shape[0]):
        memcpy(at, opening, lead)
        memcpy(at + lead, &text[offsets[row]], offsets[row + 1] - offsets[row])
        at += lead + offsets[row + 1] - offsets[row]
        if binary:
            at[0] = c' '
            memcpy(at + 1, &vectors[row, 0], 4 * dims)
            at += 1 + 4 * dims
        else:
            for i in range(dims):
                at[0] = c' '
                at = write_number(vectors[row, i], at + 1)
        at[0], at = c'\n', at + 1
    return memoryview(records)[:at - start]
