"""A user's file as bytes, as text or as an archive, and the limits on what it holds."""

import io
import math
import re
import zipfile
import zlib
from pathlib import Path

from unprior.errors import UsageError

MAX_BYTES = 100_000_000
MAX_ROWS = 5_000_000
MAX_FIELD = 10_000_000  # characters
MAX_DEPTH = 50
DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
# Other encodings, when taken for Windows-1252: UTF-8 with a stray byte, Mac Roman, other alphabets.
_GARBLED = re.compile(r"\xe2\u20ac|[a-z]{2}[\xc0-\xd6\u017d]|[\xc0-\xff][^\0-\x7f\xa0]{4}")


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, without a byte-order mark and with every line ending as "\\n"."""
    return decode(read_bytes(path), path, encoding)


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)  # a pipe has no size to check first
    except FileNotFoundError:
        raise UsageError(f"{path}: no such file; check the path") from None
    except OSError as error:
        if path.is_dir():
            raise UsageError(f"{path} is a folder; name a file inside it") from None
        raise UsageError(f"{path}: {error.strerror}; name a file that you can read") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB; split the file")
    return data


def decode(data: bytes, path: Path, encoding: str | None = None) -> str:
    if data.startswith((b"{\\rtf", b"%PDF-")):
        raise UsageError(f"{path} is RTF or PDF, whatever its name; save it as plain text")
    text = _decode_as(data, path, encoding) if encoding else _decode_usual(data, path)
    if text is None:
        raise UsageError(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}; "
            "save it as UTF-8 text, or name its encoding with --encoding"
        )
    # Joined files keep their byte-order marks, and Windows' `copy` ends them with Ctrl-Z.
    text = unix_newlines(text).removeprefix("\ufeff").replace("\n\ufeff", "\n")
    text = text.removesuffix("\x1a")
    check_rows(text.count("\n"), path)
    if "\0" in text:
        line = 1 + text.count("\n", 0, text.index("\0"))
        raise UsageError(
            f"{path} is not text: line {line} holds a NUL byte; save it as UTF-8 text, "
            "or name its encoding, as in --encoding utf-16-le"
        )
    return text


def open_archive(data: bytes, path: Path) -> zipfile.ZipFile:
    """Raises one of `DAMAGED_ARCHIVE`, as does reading from it."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
        raise UsageError(
            f"{path} unpacks to over the limit of {MAX_BYTES // 10**6} MB; "
            "remove its pictures, split it, or save it as CSV or text"
        )
    return archive


def check_rows(count: int, path: Path | str) -> None:
    if count > MAX_ROWS:
        raise UsageError(f"{path} is over the limit of {MAX_ROWS:,} lines or rows; split the file")


def unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode_usual(data: bytes, path: Path) -> str | None:
    from charset_normalizer import from_bytes

    # Code and symbols in prompts score as noise, so the scores neither reject nor rank.
    matches = from_bytes(
        data, cp_isolation=_USUAL_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _USUAL_ENCODINGS.index(match.encoding), default=None)
    if match is None:
        return None
    text = str(match)
    if match.encoding == "cp1252" and (garbled := _GARBLED.search(text)):
        line = 1 + unix_newlines(text[: garbled.start()]).count("\n")
        raise UsageError(
            f"{path} is not all UTF-8, and in Windows-1252 line {line} would read "
            f"{text[max(0, garbled.start() - 10) : garbled.end() + 10]!r}; save it as UTF-8, "
            "or name its encoding, as in --encoding cp1251 or --encoding mac-roman"
        )
    return text


def _decode_as(data: bytes, path: Path, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except LookupError:
        raise UsageError(
            f"{path}: unknown encoding {encoding!r}; use a name such as utf-8, cp1251 or shift_jis"
        ) from None
    except UnicodeError:
        return None
