"""The commands of docs/backup.md. The upgrade's are run by tests/e2e/installed.py."""

import asyncio
import shutil
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from backchat.backup import back_up, restore
from engine.errors import BackchatError
from engine.queue.switch import ModelSelector
from engine.queue.taught import TaughtAnswers
from engine.worker.model_cache import ModelCache
from tests.support.command import backchat
from tests.support.manual import example


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_version_is_shown():
    assert backchat("--version").stdout == f"backchat {version('backchat')}\n"


async def test_a_running_bot_is_backed_up_and_restored(catalog, store, settings, tmp_path):
    await ModelSelector(store, ModelCache(settings).probe).set_default("robot")
    await TaughtAnswers(store).teach("When do you open?", "At nine.")
    new = tmp_path / "another machine" / "家"

    def as_documented():
        backchat(*example("docs/backup.md", "Back up").split()[1:])
        backchat(*example("docs/backup.md", "Restore").split()[1:], BACKCHAT_HOME=str(new))
        made = [Path("backup.zip"), new, *new.rglob("*")]
        assert {path.stat().st_mode & 0o077 for path in made} == {0}
        assert contents(new / "models") == contents(catalog.root)
        said = "Say red\nWhen do you open?\n"
        return backchat("chat", stdin=said, BACKCHAT_HOME=str(new), BACKCHAT_DECODE="greedy").stdout

    assert await asyncio.to_thread(as_documented) == "Beep red\nAt nine.\n"


@pytest.fixture
def saved(home):
    for name in ("models/mine/weights", "models/.draft/weights", "redis-1/key.json", "runs/a/log"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(name * 9)
    back_up(home, Path("backup.zip"))
    return Path("backup.zip")


def test_drafts_and_the_key_to_erased_text_are_left_out(saved):
    restore(saved, Path("new"))
    assert set(map(str, contents(Path("new")))) == {"models/mine/weights", "runs/a/log"}


def test_nothing_is_overwritten_and_each_refusal_names_its_cause(saved, home, tmp_path):
    zipfile.ZipFile("other.zip", "w").close()
    Path("broken").mkdir()
    Path("broken/backchat.db").write_text("not a database, though long enough for one " * 99)
    before = contents(tmp_path)
    for command, source, target, cause in [
        (back_up, home, saved, "exists"),
        (back_up, home, home / "b.zip", "outside"),
        (back_up, home, "absent/b.zip", "No such file"),
        (back_up, "absent", "b.zip", "nothing in"),
        (back_up, "broken", "b.zip", "not a database"),
        (restore, saved, home, "in use"),
        (restore, saved, "broken", "in use"),
        (restore, "other.zip", "new", "not made by"),
        (restore, "absent.zip", "new", "No such file"),
    ]:
        with pytest.raises(BackchatError, match=cause):
            command(Path(source), Path(target))
    assert contents(tmp_path) == before


@hypothesis_settings(suppress_health_check=list(HealthCheck))
@given(st.integers(0, 10**6), st.integers(1, 255), st.booleans())
def test_a_damaged_backup_is_restored_whole_or_not_at_all(saved, home, place, change, cut):
    data, new = bytearray(saved.read_bytes()), Path("new")
    data[place % len(data)] ^= change
    Path("damaged.zip").write_bytes(data[: place % len(data)] if cut else data)
    shutil.rmtree(new, ignore_errors=True)
    try:
        restore(Path("damaged.zip"), new)
    except BackchatError:
        assert contents(new) == {}
    else:
        assert len(contents(new)) == 2
        assert contents(new).items() <= contents(home).items()
