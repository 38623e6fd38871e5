"""Rows from a spreadsheet workbook."""

import io
import zipfile
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from unprior.errors import UsageError
from unprior.runs.files import MAX_BYTES, unix_newlines
from unprior.runs.table_columns import HEADER_SEARCH_ROWS, Cells, Columns, rows_under_header
from unprior.runs.table_row import Row, is_empty

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MAX_CELLS = 5_000_000

Records = list[tuple[str, Cells]]


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_EXCEL))


def workbook_rows(data: bytes, path: Path, columns: Columns) -> list[Row]:
    """The rows of the one visible sheet that has the columns."""
    tables: dict[str, Records] = {}
    rejected: dict[str, Cells] = {}
    for name, records in _read_sheets(data, path).items():
        for index, (place, cells) in enumerate(records[:HEADER_SEARCH_ROWS]):
            if columns.is_header(cells):
                tables[name] = records[index:]
                break
            rejected[place] = cells
    if not tables:
        raise columns.no_header_error(path, rejected)
    if len(tables) > 1:
        raise UsageError(
            f"{path}: sheets {' and '.join(map(repr, tables))} each have the columns; "
            "hide or delete all but one"
        )
    [records] = tables.values()
    rows = list(rows_under_header(iter(records), columns))
    for row in rows:
        _refuse_formula_errors(row)
    return rows


def _read_sheets(data: bytes, path: Path) -> dict[str, Records]:
    try:
        if data.startswith(_ZIP):
            _check_unpacked_size(data, path)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        places = {name: f"{path}, sheet {name}" if len(names) > 1 else str(path) for name in names}
        return {name: _records(workbook, name, places[name]) for name in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        cause = " ".join(str(error).split())
        raise UsageError(
            f"{path} is not a readable workbook ({cause}); "
            "save it as XLSX without a password, or as CSV"
        ) from None


def _check_unpacked_size(data: bytes, path: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise UsageError(
                f"{path} unpacks to over the limit of {MAX_BYTES // 10**6} MB; "
                "split it, or save it as CSV"
            )


def _records(workbook: CalamineWorkbook, name: str, place: str) -> Records:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # ODS
        sheet, merged = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    grid = _grid(sheet, place)
    for (top, left), (bottom, _) in merged:
        # A cell merged downwards shows its value beside every row that it spans.
        for cells in grid[top + 1 : bottom + 1]:
            cells[left : left + 1] = grid[top][left : left + 1]
    return [
        (f"{place}, row {number}", cells)
        for number, cells in enumerate(grid, start=1)
        if not all(map(is_empty, cells))
    ]


def _grid(sheet: CalamineSheet, place: str) -> list[list[object]]:
    rows, width = (index + 1 for index in sheet.end or (0, 0))
    if rows * width > _MAX_CELLS:
        raise UsageError(
            f"{place} reaches row {rows} and column {width}, over the limit of {_MAX_CELLS:,} "
            "cells; clear stray cells far from the table, or save it as CSV"
        )
    rows_of_cells: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [
        [unix_newlines(cell) if isinstance(cell, str) else cell for cell in cells]
        for cells in rows_of_cells
    ]


def _refuse_formula_errors(row: Row) -> None:
    for column, cell in row.cells.items():
        if isinstance(cell, CellError):
            raise UsageError(
                f"{row.where(column)} holds the error {cell.value}; "
                "mend the formula, or format the cell as text and type it again"
            )
