"""The upgrade of docs/backup.md, with the real git, make and pip. `.ci/wheel` runs this."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.conftest import GUARD
from tests.support.manual import ROOT, example

INSTALLED = Path(os.environ["INSTALLED"]).resolve()
GIT = "git -c user.name=ci -c user.email= -c commit.gpgsign=false -C origin"


def sh(commands, folder=".", stdin=""):
    result = subprocess.run(
        ["sh", "-ec", commands], cwd=folder, input=stdin, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.timeout(600)
def test_an_upgrade_keeps_the_bot_and_leaves_a_backup_in_the_old_format(home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(GUARD))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(INSTALLED / "building"))
    monkeypatch.setenv("BACKCHAT_DECODE", "greedy")

    # The earlier release is today's code under another number, with the first release's data.
    sh(f"git clone -q {INSTALLED}/source.git origin")
    project = Path("origin/pyproject.toml")
    project.write_text(re.sub(r"(?m)^version = .*", 'version = "0.0.1"', project.read_text()))
    sh(f"{GIT} commit -qam earlier; git clone -q origin checkout; {GIT} revert --no-edit HEAD")
    sh(f"{sys.executable} -m venv checkout/.venv")
    (libraries,) = Path("checkout/.venv/lib").glob("*/site-packages")
    (libraries / "libraries.pth").write_text(sysconfig.get_path("purelib"))  # to save installing
    assert sh("make .venv/.installed; .venv/bin/backchat --version", "checkout").endswith("0.0.1\n")
    shutil.copytree(ROOT / "tests/samples/format1/home", home)

    said = sh(example("docs/backup.md", "Upgrade"), "checkout", stdin="Say red\n")
    assert "Ahoy red" in said.splitlines()
    assert "0.0.1" not in sh(".venv/bin/backchat --version", "checkout")
    sh("BACKCHAT_HOME=../restored .venv/bin/backchat restore before-upgrade.zip", "checkout")
    formats = [(folder / "backchat.db").read_bytes()[63] for folder in (Path("restored"), home)]
    assert formats[0] == 1 < formats[1]  # the last byte of SQLite's user_version
