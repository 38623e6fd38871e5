"""How much a workbook will fill in memory, from its XML.

calamine lays out every cell up to the last one, and copies a shared text into each that uses it.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

from unprior.errors import UsageError
from unprior.inputs.files import MAX_BYTES

MAX_CELLS = 5_000_000

# Cells that close at once hold only a style.
_XLSX_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,9})"[^<>]*+(?<!/)>(?!</)')
_SHARED_TEXT = re.compile(rb' t="s"[^<>]{0,100}><(?:\w+:)?v>(\d{1,9})<')
_ODS_PART = re.compile(rb"<table:(?:covered-)?table-(row|cell)(?=[\s/>])([^<>]*+)")
_REPEATS = re.compile(rb'-repeated="(\d{1,9})"')


def check_archive(archive: ZipFile, path: Path) -> None:
    parts = {name: archive.read(name) for name in archive.namelist() if name.endswith(".xml")}
    sheets = [xml for name, xml in parts.items() if "worksheets/" in name]
    tables = parts.get("content.xml", b"").split(b"<table:table ")
    cells = 0
    for rows, columns in [*map(_xlsx_extent, sheets), *map(_ods_extent, tables)]:
        check_extent(rows, columns, str(path), cells)
        cells += rows * columns
    texts = re.split(rb"</(?:\w+:)?si>", parts.get("xl/sharedStrings.xml", b""))
    used = (int(index) for xml in sheets for index in _SHARED_TEXT.findall(xml))
    if sum(len(texts[index]) for index in used if index < len(texts)) > 10 * MAX_BYTES:
        raise UsageError(f"{path} repeats its texts to over {MAX_BYTES // 10**8} GB; split it")


def check_extent(rows: int, columns: int, place: str, elsewhere: int = 0) -> None:
    if elsewhere + rows * columns > MAX_CELLS:
        raise UsageError(
            f"{place} reaches row {rows} and column {columns}, over the limit of {MAX_CELLS:,} "
            "cells in all sheets; clear stray cells far from the table, or save it as CSV"
        )


def _xlsx_extent(xml: bytes) -> tuple[int, int]:
    rows, letters = 0, {b""}
    for cell in _XLSX_CELL.finditer(xml):
        rows = max(rows, int(cell[2]))
        letters.add(cell[1])
    last = max(letters, key=lambda name: (len(name), name))
    return rows, sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last)))


def _ods_extent(xml: bytes) -> tuple[int, int]:
    rows = columns = 0
    for row, column in _ods_cells(xml):
        rows, columns = row, max(columns, column)
    return rows, columns


def _ods_cells(xml: bytes) -> Iterator[tuple[int, int]]:
    """Where each run of filled cells ends."""
    row = column = 0
    for part in _ODS_PART.finditer(xml):
        times = int(repeats[1]) if (repeats := _REPEATS.search(part[2])) else 1
        row, column = (row + times, 0) if part[1] == b"row" else (row, column + times)
        if b"value-type" in part[2]:
            yield row, column
