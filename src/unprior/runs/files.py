"""A user's file as bytes or as text."""

import math
from pathlib import Path

from unprior.errors import UsageError

MAX_BYTES = 100_000_000
_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference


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
    text = _decode_as(data, path, encoding) if encoding else _decode_usual(data)
    if text is None:
        raise UsageError(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}; "
            "save it as UTF-8 text, or name its encoding with --encoding"
        )
    text = unix_newlines(text.removeprefix("\ufeff"))
    if "\0" in text:
        line = 1 + text.count("\n", 0, text.index("\0"))
        raise UsageError(
            f"{path} is not text: line {line} holds a NUL byte; save it as UTF-8 text, "
            "or name its encoding, as in --encoding utf-16-le"
        )
    return text


def unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode_usual(data: bytes) -> str | None:
    from charset_normalizer import from_bytes

    # Code and symbols in prompts score as noise, so the scores neither reject nor rank.
    matches = from_bytes(
        data, cp_isolation=_USUAL_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _USUAL_ENCODINGS.index(match.encoding), default=None)
    return None if match is None else str(match)


def _decode_as(data: bytes, path: Path, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except LookupError:
        raise UsageError(
            f"{path}: unknown encoding {encoding!r}; use a name such as utf-8, cp1251 or shift_jis"
        ) from None
    except UnicodeError:
        return None
