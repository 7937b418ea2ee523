"""A file's bytes, unpacked and within a size limit."""

import gzip
import json
import zlib
from collections.abc import Iterator
from pathlib import Path

from genofactor.errors import InputError

MAX_BYTES = 2 * 1024**3  # unpacked; a pair table of 50 million sites
MAX_EXPANSION = 250  # tables shrink up to about 100 times, a sparse 0/1 matrix included; one repeated byte 1,000
CHUNK_BYTES = 1 << 24


def read_chunks(path: Path, *, limit: int = MAX_BYTES) -> Iterator[bytes]:
    """The content of a plain or gzip file, or of a pipe, in pieces. A cut, damaged or oversized one is an error."""
    size, unpacked = path.stat().st_size, 0
    with path.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            while chunk := stream.read(CHUNK_BYTES):
                unpacked += len(chunk)
                if max(size, unpacked) > limit:
                    raise InputError(f"{path}: it holds more than the limit of {limit >> 20:,} MB: split or thin it")
                if size and unpacked > 16 * CHUNK_BYTES and unpacked > MAX_EXPANSION * raw.tell():
                    raise InputError(
                        f"{path}: it expands over {MAX_EXPANSION} times: if that is right, unpack it first"
                    )
                yield chunk
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path}: the file is truncated or damaged ({error}): copy it again") from None


def read_bytes(path: Path, *, limit: int = MAX_BYTES) -> bytes:
    """All of ``read_chunks``."""
    return b"".join(read_chunks(path, limit=limit))


def read_utf8(path: Path, *, limit: int = MAX_BYTES) -> bytes:
    """A text file as UTF-8 with ``\\n`` line ends. A byte that is no text becomes U+FFFD."""
    data = read_bytes(path, limit=limit)
    if not data.isascii() or b"\0" in data:
        data = data.decode(json.detect_encoding(data), errors="replace").encode()
    if b"\0" in data:
        raise InputError(f"{path}: this is not a text file: save a workbook as CSV, and unpack any archive but gzip")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
