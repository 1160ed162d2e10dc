import json
import logging
import re
from pathlib import Path
from unittest.mock import Mock

import pytest
from redis.connection import parse_url

from backchat.settings import AllSettings, load_settings
from engine.errors import BackchatError
from engine.monitoring.logs import JsonFormatter, RedactingFormatter

EXAMPLE = Path(__file__).parents[2] / ".env.example"


def test_the_example_lists_every_setting_with_its_default():
    text = EXAMPLE.read_text("utf-8")
    listed = re.findall(r"^(?:# )?BACKCHAT_(\w+)=", text, re.MULTILINE)
    assert sorted(listed) == sorted(name.upper() for name in AllSettings.model_fields)
    Path(".env").write_text(text.replace("# BACKCHAT_", "BACKCHAT_"), "utf-8")
    assert load_settings() == AllSettings()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_an_env_file_is_read_as_people_save_it(encoding):
    text = (
        "# 管理员的编号写在下面这一行\r\n\r\nbackchat_admins = Telegram: 12; discord:34,\r\n"
        'export BACKCHAT_TELEGRAM_TOKEN="1:abc "\r\nBACKCHAT_DEVICE=CPU\r\nOTHER=1\r\n'
    )
    Path(".env").write_bytes(text.encode(encoding))
    settings = load_settings()
    assert settings.admins == {"telegram:12", "discord:34"}
    assert (settings.device, settings.secrets()) == ("cpu", ["1:abc"])


def test_the_environment_overrides_the_file(monkeypatch):
    Path(".env").write_text("BACKCHAT_BATCH_SIZE=2\nBACKCHAT_TOP_K=3\n")
    monkeypatch.setenv("BACKCHAT_BATCH_SIZE", "5")
    assert (load_settings().batch_size, load_settings().options.top_k) == (5, 3)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("BACKCHAT_ADMINS=@hush", "BACKCHAT_ADMINS.*telegram:1234"),
        ("BACKCHAT_REDIS_URL=hush:6379", "BACKCHAT_REDIS_URL.*redis://"),
        ("BACKCHAT_REDIS_URL=redis://:hush/x@localhost", "percent-encoded"),
        ("BACKCHAT_REDIS_URL=redis://:hush@localhost\nBACKCHAT_REDIS_PASSWORD=hush", "only one"),
        ("BACKCHAT_DISCORD_TOKEN=Bot hush", "BACKCHAT_DISCORD_TOKEN.*token alone"),
        ("BACKCHAT_TELEGRAM_TOKN=hush", "did you mean BACKCHAT_TELEGRAM_TOKEN="),
        ("BACKCHAT_TELEGRAM_TOKEN:hush", "did you mean BACKCHAT_TELEGRAM_TOKEN="),
        ("BACKCHAT_TELEGRAM_TOKEN: hush", "line 1"),
        ("BACKCHAT_ALLOW=telegram:1, @hush", "BACKCHAT_ALLOW.*entry 2"),
        ("BACKCHAT_TELEGRAM_WEBHOOK_URL=https://hush.example", "WEBHOOK_SECRET.*needs a secret"),
        ("BACKCHAT_TELEGRAM_WEBHOOK_SECRET=hush", "WEBHOOK_SECRET.*16 to 256"),
        ("BACKCHAT_DISCORD_PROXY=socks5://hush:1080", "BACKCHAT_DISCORD_PROXY.*http://"),
        ("BACKCHAT_TRIGGER=hush", "BACKCHAT_TRIGGER.*sometimes"),
        ("BACKCHAT_BATCH_SIZE=hush", "BACKCHAT_BATCH_SIZE.*integer"),
        ("BACKCHAT_TEMPERATURE=nan", "BACKCHAT_TEMPERATURE"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(line, advice):
    Path(".env").write_text(line)
    with pytest.raises(BackchatError, match=advice) as caught:
        load_settings()
    assert "hush" not in str(caught.value).lower()


def test_secrets_are_blanked_out_of_tracebacks():
    settings = AllSettings(telegram_token="1:hush", redis_url="redis://:p%40ssword@localhost")
    error = ValueError("https://host/bot1:hush/getMe with p@ssword")
    record = logging.LogRecord(
        "x", logging.ERROR, "", 0, "%s", ("p%40ssword",), (ValueError, error, None)
    )
    text = RedactingFormatter(settings.secrets()).format(record)
    assert text.count("[secret]") == 3
    assert "hush" not in text


def test_a_json_log_line_holds_its_traceback_and_no_secret():
    settings = AllSettings(redis_url="redis://localhost", redis_password='hush"\\é')
    error = ValueError(f'hush"\\é in {settings.redis_url.get_secret_value()}')
    record = logging.LogRecord("x", logging.ERROR, "", 0, "a\nb", (), (ValueError, error, None))
    (line,) = JsonFormatter(settings.secrets()).format(record).splitlines()
    assert json.loads(line)["message"] == "a\nb\nValueError: [secret] in [secret]"
    assert json.loads(line)["level"] == "error"


@pytest.mark.parametrize(
    ("url", "rest"),
    [
        ("redis://[::1]:1/2", {"host": "::1", "port": 1, "db": 2}),
        ("rediss://me@localhost?ssl_ca_certs=ca", {"username": "me", "ssl_ca_certs": "ca"}),
        ("unix:///run/redis.sock", {"path": "/run/redis.sock"}),
    ],
)
def test_a_password_of_any_characters_joins_the_address(url, rest):
    password = "a/b?c#d@e:f%41 $+密"
    Path(".env").write_text(
        f"BACKCHAT_REDIS_URL={url}\nBACKCHAT_REDIS_PASSWORD='{password}'", "utf-8"
    )
    parsed = parse_url(load_settings().redis_url.get_secret_value())
    assert parsed.items() >= {"password": password, **rest}.items()


def test_the_batch_size_follows_the_device_unless_it_is_set():
    assert AllSettings().batch_size_on("cuda") > AllSettings().batch_size_on("cpu")
    assert AllSettings(batch_size=32).batch_size_on("cuda") == 32


def test_a_models_folder_of_another_user_is_named_as_that(monkeypatch):
    with monkeypatch.context() as patch:  # for root, no mode would refuse it
        patch.setattr("os.scandir", Mock(side_effect=PermissionError))
        with pytest.raises(BackchatError, match="as its owner"):
            AllSettings().models  # noqa: B018


def test_every_kind_of_secret_is_known():
    settings = AllSettings(
        redis_url="unix:///run/redis.sock?password=one",
        discord_proxy="http://me:two@localhost:1",
        telegram_webhook_secret="three" * 4,
    )
    assert {"one", "two", "three" * 4} <= set(settings.secrets())
