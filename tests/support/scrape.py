"""Asks a process for its health and metrics."""

import json
import re
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.support.running import eventually, until


async def address_in(log_name):
    """Where the process says that it listens."""
    log = Path(f"{log_name}.log")
    return (await until(lambda: re.search(r"are at (http://[\d.:]+)", log.read_text("utf-8"))))[1]


async def page_in(log_name):
    """The same for its web page."""
    log = Path(f"{log_name}.log")
    return (await until(lambda: re.search(r"page is at ([^,]+),", log.read_text("utf-8"))))[1]


async def get(url):
    async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(20)) as response:
        return response.status, await response.text()


async def becomes(url, status, **states):
    async def matches():
        found, body = await get(url)
        return found == status and json.loads(body).items() >= states.items()

    await eventually(matches)


async def metrics(address, store="serving"):
    """Each sample of ours, under its name and its labels' values."""

    async def scrape():
        families = text_string_to_metric_families((await get(f"{address}/metrics"))[1])
        found = {
            " ".join([sample.name.removeprefix("backchat_"), *sample.labels.values()]): sample.value
            for family in families
            for sample in family.samples
        }
        return found[f"state store {store}"] and found

    return await eventually(scrape)
