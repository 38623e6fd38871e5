import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("generate", "--xtc-probability"),
        ("stroop measure", "--distance"),
        ("stroop patch", "--example"),
        ("serve", "--allow-origin"),
        ("audit", "--fail-above"),
        ("diversity sweep", "--endpoint"),
        ("distill run", "--plausibility"),
    ],
)
def test_help_imports_nothing_heavy(command, option):
    arguments = [sys.executable, "-X", "importtime", "-m", "unprior", *command.split(), "--help"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert option in result.stdout
    assert "cyclopts" in imported
    assert not imported & {"torch", "pandas", "scipy", "matplotlib"}
