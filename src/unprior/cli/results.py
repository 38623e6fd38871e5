"""Shows a study's result on standard output, for people or for programs."""

from pathlib import Path

from rich import box
from rich.table import Table

from unprior.cli.common import inert, note, stdout
from unprior.runs.folder import REPORT
from unprior.runs.report import Report
from unprior.runs.storage import to_json


def show(report: Report, summary: object, json: bool, folder: Path) -> None:
    if json:
        print(to_json(summary))
    else:
        stdout.print(inert(report.finding), style="bold")
        if report.command:
            stdout.print("\n  " + inert(report.command), soft_wrap=True)
        for table in report.tables:
            grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
            for column in table.columns:
                grid.add_column(inert(column), overflow="fold")
            for row in table.cells:
                grid.add_row(*map(inert, row))
            stdout.print("\n" + inert(table.title), style="bold")
            stdout.print(grid)
        for text in report.notes:
            stdout.print("\n" + inert(text))
    note(f"Report: {folder / REPORT}")
