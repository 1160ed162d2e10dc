"""A worker on another host: TLS, a user of limited rights, and a shared models folder."""

import asyncio
import subprocess

import pytest
import redis

from engine.queue.store import open_store
from engine.queue.switch import ModelSelector
from engine.settings import Settings
from tests.e2e.test_platforms import stop_cleanly
from tests.engine.worker.test_worker import ask
from tests.support.command import backchat, one_line_error, started
from tests.support.redis_server import free_port
from tests.support.scrape import address_in

PASSWORD = "hush/?#@:%41 $密"
RIGHTS = "on ~backchat:* +@all -@dangerous +info"
"""As docs/deployment.md gives them. They leave out CONFIG."""


def certify(name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    command = ["openssl", "req", "-x509", *key, *files, *options]
    subprocess.run(command, check=True, capture_output=True)


@pytest.fixture
def url(redis_server, tmp_path):
    """Of a Redis that has its own authority, asks for a client's certificate, and may evict."""
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    for authority in ("ca", "other"):
        certify(authority, "-addext", "keyUsage=keyCertSign")
    certify("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certify("client", *signed)
    options = {
        "tls-port": free_port(),
        "tls-cert-file": tmp_path / "server.pem",
        "tls-key-file": tmp_path / "server.key",
        "tls-ca-cert-file": tmp_path / "ca.pem",
        "maxmemory-policy": "allkeys-lru",
    }
    redis_server.kill()
    redis_server.start(**options)
    with redis.Redis.from_url(redis_server.url) as client:
        client.execute_command("ACL", "SETUSER", "backchat", f">{PASSWORD}", *RIGHTS.split())
    return (
        f"rediss://backchat@127.0.0.1:{options['tls-port']}/0"
        "?ssl_ca_certs=ca.pem&ssl_certfile=client.pem&ssl_keyfile=client.key"
    )


async def test_a_worker_joins_with_only_the_address_and_the_models(
    url, redis_server, catalog, tmp_path
):
    (tmp_path / "far").mkdir()
    (tmp_path / "far" / "models").symlink_to(catalog.root)
    env = {
        "BACKCHAT_HOME": str(tmp_path / "far"),
        "BACKCHAT_REDIS_URL": url,
        "BACKCHAT_REDIS_PASSWORD": PASSWORD,
        "BACKCHAT_DECODE": "greedy",
        "BACKCHAT_BURST_SECONDS": "0",
    }
    near = Settings(redis_url=redis_server.url)
    async with open_store(near) as store, started("worker", "far", **env) as worker:
        await address_in("far")
        await ModelSelector(store).set_default("robot")
        assert await ask(store, 1, "Say red") == "Beep red"
        await stop_cleanly(worker)
    log = await asyncio.to_thread((tmp_path / "far.log").read_text, "utf-8")
    assert ("noeviction" in log, "hush" in log) == (True, False)


@pytest.mark.parametrize(
    ("right", "wrong", "advice"),
    [
        ("ca.pem", "other.pem", "certificate verify failed"),
        ("ca.pem", "missing.pem", "No such file"),
        ("&ssl_certfile=client.pem&ssl_keyfile=client.key", "", "Cannot use Redis"),
        ("rediss:", "redis:", "BACKCHAT_REDIS_URL"),
        ("backchat@", "nobody@", "refused the password"),
    ],
)
def test_a_wrong_address_is_refused_with_a_reason(url, right, wrong, advice):
    env = {"BACKCHAT_REDIS_URL": url.replace(right, wrong), "BACKCHAT_REDIS_PASSWORD": PASSWORD}
    line = one_line_error(backchat("models", "list", check=False, **env))
    assert (advice in line, "hush" in line) == (True, False)
