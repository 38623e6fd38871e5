"""Rows from a spreadsheet workbook."""

import io
import zipfile
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from unprior.errors import UsageError
from unprior.runs.files import MAX_BYTES, unix_newlines
from unprior.runs.table_columns import HEADER_SEARCH_ROWS, Cells, Columns, rows_under_header
from unprior.runs.table_row import Row, is_empty

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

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
        return {name: _records(workbook.get_sheet_by_name(name), places[name]) for name in names}
    except (CalamineError, zipfile.BadZipFile):
        raise UsageError(
            f"{path} is not a readable workbook; save it as XLSX without a password, or as CSV"
        ) from None


def _check_unpacked_size(data: bytes, path: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise UsageError(
                f"{path} unpacks to over the limit of {MAX_BYTES // 10**6} MB; "
                "split it, or save it as CSV"
            )


def _records(sheet: CalamineSheet, place: str) -> Records:
    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [
        (f"{place}, row {number}", [unix_newlines(c) if isinstance(c, str) else c for c in cells])
        for number, cells in enumerate(grid, start=1)
        if not all(map(is_empty, cells))
    ]


def _refuse_formula_errors(row: Row) -> None:
    for column, cell in row.cells.items():
        if isinstance(cell, CellError):
            raise UsageError(
                f"{row.where(column)} holds the error {cell.value}; "
                "mend the formula, or format the cell as text and type it again"
            )
