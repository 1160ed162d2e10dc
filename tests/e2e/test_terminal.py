"""The commands that need no platform."""

import json
import os
import subprocess
import sys

import pexpect
import pytest

from bots.commands.table import COMMANDS
from engine.text.language import language_of
from tests.support.command import COMMAND, backchat, one_line_error

C_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_with_no_token_the_starter_answers_english_and_chinese():
    result = backchat("run", stdin="Hello, how are you?\n你好，你喜欢看电影吗？😀\n", **C_LOCALE)
    assert list(map(language_of, result.stdout.splitlines())) == ["en", "zh"]


def test_a_piped_chat_gives_one_line_for_each_line_and_keeps_nothing(catalog, home):
    said = ["I like purple", "", "/help", "What do I like", "/model robot", "Say red"]
    result = backchat(
        "chat", "--model", "sailor", stdin="\r\n".join(said), BACKCHAT_DECODE="greedy"
    )
    noted, blank, commands, recalled, pinned, switched = result.stdout.splitlines()
    assert (noted, recalled, switched) == ("Ahoy noted", "Ahoy you like purple", "Beep red")
    assert ("text" in blank, "/reset" in commands, "robot" in pinned) == (True, True, True)
    assert result.stderr == ""
    assert not [file for file in home.glob("*.db*") if b"purple" in file.read_bytes()]


def test_the_terminal_has_no_limits_and_each_command_gives_one_line(catalog):
    commands = [f"/{name}" for name in COMMANDS] + ["/settings trigger all", "/block here", "/what"]
    said = ["/retry", *["Say red", "/retry"] * 3, *commands, "Say blue"]
    strict = {"USER_RATE": "1", "CHAT_QUEUE": "1", "BURST_SECONDS": "10", "ALLOW": "telegram:1"}
    env = {f"BACKCHAT_{name}": value for name, value in {**strict, "DECODE": "greedy"}.items()}
    lines = backchat("chat", "--model", "sailor", stdin="\n".join(said), **env).stdout.splitlines()
    assert (len(lines), lines[-1]) == (len(said), "Ahoy blue")


def test_models_are_listed_chosen_and_removed(catalog):
    backchat("models", "use", "robot")
    listing = json.loads(backchat("models", "list", "--json").stdout)
    assert listing["default"] == "robot"
    assert [model["name"] for model in listing["models"]] == ["starter", "robot", "sailor"]
    assert json.loads(backchat("models", "show", "robot").stdout)["model"]["width"] == 48
    assert (
        backchat("reply", stdin='["Say red"]', BACKCHAT_DECODE="beam").stdout
        == '{"reply": "Beep red", "source": "model"}\n'
    )

    assert "is the default" in one_line_error(backchat("models", "remove", "robot", check=False))
    backchat("models", "remove", "sailor")
    assert catalog.names() == ["starter", "robot"]


@pytest.mark.parametrize("method", ["rank", "sample"])
def test_seeded_replies_do_not_depend_on_batching(method):
    lines = '["Tell me about your day."]\n' * 5 + '["你好", "你好！", "你在做什么？"]\n'
    together, singly = (
        backchat(
            "reply",
            "--seed",
            "3",
            "--decode",
            method,
            stdin=lines,
            BACKCHAT_BATCH_SIZE=size,
            **C_LOCALE,
        ).stdout
        for size in ("32", "1")
    )
    assert together == singly
    assert len(set(together.splitlines())) > (2 if method == "sample" else 1)


def test_reply_answers_each_line_as_it_comes_and_locates_a_broken_one(catalog):
    command = [*COMMAND, "reply", "--model", "sailor", "--raw", "--decode", "greedy"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        print('["Say red"]', file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline()) == {"reply": "Ahoy red", "source": "model"}
        out, error = process.communicate('["Say blue"]\nSay green\n', timeout=60)
    assert (json.loads(out), process.returncode) == ({"reply": "Ahoy blue", "source": "model"}, 1)
    assert "line 3: it is not JSON" in error


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"torch", "pydantic", "telegram", "discord", "redis"}),
        (
            ["reply", "--model", "starter"],
            {"telegram", "discord", "jieba", "redis", "torch._dynamo"},
        ),
    ],
)
def test_commands_load_only_what_they_need(arguments, unwanted):
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
        "from backchat.cli import main; main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments],
        input='["Hi"]',
        capture_output=True,
        text=True,
        check=True,
    )
    assert not unwanted.intersection(result.stdout.splitlines()[-1].split())


def test_the_chat_prompts_on_a_terminal_and_leaves_on_ctrl_d(catalog):
    env = {**os.environ, "TERM": "xterm", "BACKCHAT_DECODE": "greedy"}
    arguments = [*COMMAND[1:], "chat", "--model", "robot"]
    with pexpect.spawn(COMMAND[0], arguments, env=env, timeout=60) as chat:
        chat.expect("you>")
        chat.send("Say red\r")
        chat.expect("bot> Beep red")
        chat.expect("you>")
        chat.sendeof()
        chat.expect(pexpect.EOF)
        assert chat.wait() == 0
