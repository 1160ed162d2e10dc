"""The files of deploy/ against the code that they run."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml
from pydantic import SecretStr

from backchat.settings import AllSettings
from engine.settings import PREFIX
from engine.worker.loop import DRAIN_SECONDS

ROOT = Path(__file__).parent.parent
SERVICES = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text("utf-8"))["services"]
OURS = {name: service for name, service in SERVICES.items() if "env_file" in service}
UNITS = sorted((ROOT / "deploy/systemd").iterdir())
SETTINGS = {PREFIX + name.upper(): field for name, field in AllSettings.model_fields.items()}


@pytest.mark.parametrize("name", OURS)
def test_a_platforms_secrets_reach_only_its_own_service(name):
    for setting, field in SETTINGS.items():
        if field.annotation == SecretStr | None and "REDIS" not in setting:
            assert bool(OURS[name]["environment"][setting]) == (name.upper() in setting)


def test_no_port_is_published_and_training_is_not_given_the_secrets():
    assert not [service for service in SERVICES.values() if "ports" in service]
    assert OURS.keys() == {"telegram", "discord", "http", "worker", "worker-gpu"}


def test_redis_confirms_only_what_it_has_kept():
    _, *arguments = SERVICES["redis"]["command"]
    options = dict(zip(arguments[::2], arguments[1::2], strict=True))
    assert (options["--appendonly"], options["--appendfsync"]) == ("yes", "always")


def test_a_stop_leaves_time_to_drain():
    graces = [service["stop_grace_period"].removesuffix("s") for service in OURS.values()]
    graces += [re.search(r"TimeoutStopSec=(\d+)", unit.read_text("utf-8"))[1] for unit in UNITS]
    assert min(map(int, graces)) >= DRAIN_SECONDS + 5


def test_the_two_units_differ_only_in_what_a_gpu_needs():
    gpu, plain = (set(re.findall(r"^\w+=.*", unit.read_text("utf-8"), re.M)) for unit in UNITS)
    differing = {line.partition("=")[0] for line in gpu ^ plain}
    starting = {
        "Description",
        "After",
        "ExecStartPre",
        "ExecStart",
        "Environment",
        "EnvironmentFile",
    }
    assert differing == starting | {"PrivateDevices", "ProtectClock"}


def test_the_images_are_given_all_that_the_wheel_holds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    needed = project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]
    admitted = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text("utf-8"), re.MULTILINE)
    assert {*needed, project["project"]["readme"]} <= set(admitted)


def test_the_manual_and_the_deployment_name_only_settings_that_exist():
    files = [*ROOT.glob("docs/*.md"), ROOT / "deploy/compose.yaml", ROOT / "deploy/Dockerfile"]
    text = "".join(file.read_text("utf-8") for file in [*files, *UNITS])
    assert set(re.findall(rf"{PREFIX}[A-Z_]*[A-Z]\b", text)) - SETTINGS.keys() == set()
