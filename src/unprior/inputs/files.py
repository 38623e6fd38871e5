"""A user's file as bytes, as text or as an archive, and the limits on what it holds."""

import io
import math
import zipfile
import zlib
from pathlib import Path

from unprior.errors import UsageError

MAX_BYTES = 100_000_000
MAX_ROWS = 5_000_000
MAX_FIELD = 10_000_000  # characters
MAX_DEPTH = 50
DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
_UNICODE = ["utf_8", "utf_16"]
_WESTERN = "cp1252"
# Almost any bytes are valid Windows-1252, so it has to fit better than these do.
_RIVALS = ["cp1251", "koi8_r", "cp932", "euc_jp"]
_SAMPLES, _SAMPLE_BYTES = 1000, 512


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
    text = _decode_as(data, path, encoding) if encoding else _decode_usual(data)
    if text is None:
        raise UsageError(
            f"{path} is not text in {encoding or 'UTF-8 or UTF-16, nor plainly in Windows-1252'}; "
            "save it as UTF-8 text, or name its encoding, as in --encoding cp1251"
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
    """Open a ZIP file within the limit on size. Damage raises one of `DAMAGED_ARCHIVE`."""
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


def _decode_usual(data: bytes) -> str | None:
    from charset_normalizer import from_bytes

    steps = min(len(data) // _SAMPLE_BYTES + 1, _SAMPLES)  # they cover a file of up to 500 kB
    matches = from_bytes(
        data,
        steps=steps,
        chunk_size=min(max(len(data) - 1, steps) // steps, _SAMPLE_BYTES),
        threshold=math.inf,  # code and symbols in prompts score as noise
        cp_isolation=[*_UNICODE, _WESTERN, *_RIVALS],
        preemptive_behaviour=False,
    )
    fits = {name: match for match in matches for name in match.could_be_from_charset}
    preferred = [name for name in (*_UNICODE, _WESTERN, *_RIVALS) if name in fits]
    best = min(preferred, key=lambda name: name not in _UNICODE and fits[name].chaos, default=None)
    return None if best is None or best in _RIVALS else str(fits[best])


def _decode_as(data: bytes, path: Path, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except LookupError:
        raise UsageError(
            f"{path}: unknown encoding {encoding!r}; use a name such as utf-8, cp1251 or shift_jis"
        ) from None
    except UnicodeError:
        return None
