"""Rows from a spreadsheet workbook."""

import io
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
from unprior.inputs.files import DAMAGED_ARCHIVE, open_archive, unix_newlines
from unprior.inputs.tables.columns import (
    HEADER_SEARCH_ROWS,
    Columns,
    FormulaError,
    Records,
    rows_under_header,
    without_empty,
)
from unprior.inputs.tables.row import Row
from unprior.inputs.tables.workbook_size import check_archive, check_extent

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_EXCEL))


def workbook_rows(data: bytes, path: Path, columns: Columns) -> list[Row]:
    """The rows of the one visible sheet that has the columns."""
    sheets = {name: without_empty(each) for name, each in read_sheets(data, path).items()}
    tables = {
        name: records[index:]
        for name, records in sheets.items()
        if (index := columns.header_index([row for _, row in records[:HEADER_SEARCH_ROWS]]))
        is not None
    }
    if not tables:
        rejected = [record for each in sheets.values() for record in each[:HEADER_SEARCH_ROWS]]
        raise columns.no_header_error(path, rejected)
    if len(tables) > 1:
        raise UsageError(
            f"{path}: sheets {' and '.join(map(repr, tables))} each have the columns; "
            "hide or delete all but one"
        )
    [records] = tables.values()
    return rows_under_header(records, columns)


def read_sheets(data: bytes, path: Path) -> dict[str, Records]:
    """The rows of each visible sheet."""
    try:
        if data.startswith(_ZIP):
            check_archive(open_archive(data, path), path)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        places = {name: f"{path}, sheet {name}" if len(names) > 1 else str(path) for name in names}
        return {name: _records(workbook, name, places[name]) for name in names}
    except UsageError:
        raise
    except (CalamineError, *DAMAGED_ARCHIVE) as error:
        cause = " ".join(str(error).split())
        raise UsageError(
            f"{path} is not a readable workbook ({cause}); "
            "save it as XLSX without a password, or as CSV"
        ) from None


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
    return [(f"{place}, row {number}", cells) for number, cells in enumerate(grid, start=1)]


def _grid(sheet: CalamineSheet, place: str) -> list[list[object]]:
    rows, width = (index + 1 for index in sheet.end or (0, 0))
    check_extent(rows, width, place)
    rows_of_cells: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [[*map(_cell, cells)] for cells in rows_of_cells]


def _cell(value: object) -> object:
    if isinstance(value, CellError):
        return FormulaError(value.value)
    return unix_newlines(value) if isinstance(value, str) else value
