"""`models share`, `export` and `import`."""

import json
import zipfile
from pathlib import Path

import pytest

from engine.checkpoints.archive import export_archive, import_archive
from engine.checkpoints.catalog import Catalog
from engine.errors import CheckpointError
from tests.engine.checkpoints.test_checkpoints import edit_manifest
from tests.support.command import backchat, one_line_error


@pytest.fixture
def private(with_voice):
    edit_manifest(with_voice.folder("pal"), lambda fields: fields.update(private=True))
    return with_voice


def test_a_private_model_serves_everyone_only_once_its_owner_has_agreed(private):
    assert "models share pal" in one_line_error(backchat("models", "use", "pal", check=False))
    for answer in ("", "n\n"):
        asked = backchat("models", "share", "pal", stdin=answer, check=False)
        assert "stays private" in one_line_error(asked)
        assert "It holds 20 replies" in asked.stdout
    assert private.manifest("pal").private
    backchat("models", "share", "pal", stdin="y\n")
    assert "default is now pal" in backchat("models", "use", "pal").stdout
    assert "not private" in backchat("models", "share", "pal").stdout


def test_share_shows_what_looks_personal(home):
    from tests.support import voices
    from training.data.dialogues import Dialogue

    told = Dialogue.of(["Any news?", "my sister is pregnant"])
    voices.train(home, "told", [*voices.DIALOGUES, told])
    edit_manifest(home / "models/told", lambda fields: fields.update(private=True))
    assert "'my sister is pregnant'" in backchat("models", "share", "told", "--yes").stdout


def test_an_exported_model_comes_back_whole_and_private_on_another_host(private, tmp_path):
    assert "private" in backchat("models", "export", "pal").stdout
    assert Path("pal.backchat").stat().st_mode & 0o077 == 0
    assert "already there" in one_line_error(backchat("models", "export", "pal", check=False))
    other = {"BACKCHAT_HOME": str(tmp_path / "other")}
    backchat("models", "import", "pal.backchat", **other)
    assert Catalog(tmp_path / "other/models").verified("pal") == private.manifest("pal")
    asking = "reply", "--model", "pal", "--seed", "1"
    here, there = (
        backchat(*asking, stdin='["Who won the quiz?"]', **e).stdout for e in ({}, other)
    )
    assert json.loads(here) == json.loads(there)
    taken = backchat("models", "import", "pal.backchat", check=False)
    assert "is taken" in one_line_error(taken)


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"F32", b"F16", 1)),
        lambda path: rewritten(path, lambda members: members.pop("tokenizer.model")),
        lambda path: rewritten(path, lambda m: m.update({"weights.safetensors": b"other"})),
    ],
)
def test_a_damaged_file_is_refused_and_leaves_nothing(catalog, spoil):
    export_archive(catalog, "sailor", path := Path("sailor.backchat"))
    spoil(path)
    before = set(catalog.root.iterdir())
    with pytest.raises(CheckpointError, match="damaged"):
        import_archive(catalog, path, "copy")
    assert set(catalog.root.iterdir()) == before


def test_an_archive_cannot_place_files_of_its_own(catalog, tmp_path):
    export_archive(catalog, "sailor", path := Path("sailor.backchat"))
    rewritten(path, lambda members: members.update({"../../stray": b"x", "stray": b"x"}))
    import_archive(catalog, path, "copy")
    assert not list(tmp_path.rglob("stray"))
