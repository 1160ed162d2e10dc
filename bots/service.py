"""Runs one bot: its adapter, intake and delivery, under the account's lease."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress

from bots.commands.runner import CommandRunner
from bots.inbound.intake import Intake
from bots.locales import say
from bots.outbound.delivery import Delivery
from bots.outbound.waiting import WaitingNotifier
from bots.platform import Platform
from bots.settings import BotSettings
from bots.state.bot import Bot
from bots.state.lease import Lease
from engine.lifecycle import race
from engine.queue.store.base import ACCOUNTS, Store, Superseded
from engine.queue.switch import ModelSelector

DRAIN_SECONDS = 5.0
log = logging.getLogger(__name__)


async def _drained(bot: Bot) -> None:
    """Return when every reply has gone out, and no worker is about to add one."""
    while True:
        # Asked first, because a worker that is leaving commits before its heartbeat ends.
        workers = await bot.selector.workers()
        waiting, unsent = await bot.store.depth(bot.account)
        if not unsent and not (waiting and workers):
            return
        await asyncio.sleep(0.02)


async def _receive_and_send(bot: Bot, lease: Lease, stop: asyncio.Event) -> None:
    runner = CommandRunner(bot)
    bot.platform.take_over()

    async def receive() -> None:
        if bot.platform.missing_permission_notice and await bot.needs_every_message():
            log.warning("%s", say("en", bot.platform.missing_permission_notice))
        await bot.store.put(ACCOUNTS, bot.account, bot.account)
        await bot.platform.listen(Intake(bot, runner, lease.owner).receive, runner.suggest)

    async def receive_then_drain() -> None:
        await race(
            receive(),
            runner.run_pending(),
            WaitingNotifier(bot).run(),
            bot.store.sweep_periodically(),
            stop.wait(),
        )
        stop.set()
        await race(_drained(bot), asyncio.sleep(DRAIN_SECONDS))

    await race(receive_then_drain(), Delivery(bot, lease).run())


async def serve(
    platform: Platform,
    store: Store,
    selector: ModelSelector,
    settings: BotSettings,
    stop: asyncio.Event,
) -> None:
    """Serve until `stop` is set, then send what is left, for a few seconds at most."""
    platform.store = store
    async with AsyncExitStack() as connection:
        accounts = []

        async def log_in() -> None:
            accounts.append(await connection.enter_async_context(platform.connect()))

        await race(log_in(), stop.wait())  # a login waits for as long as the network is away
        for account in accounts:
            bot = Bot(platform, account, store, selector, settings)
            lease = Lease(store, account, settings.takeover_seconds)
            connection.push_async_callback(lease.release)
            while not stop.is_set():
                platform.health.stage = "standby"
                await race(lease.acquire(), stop.wait())
                if not stop.is_set():
                    platform.health.stage = "serving"
                    with suppress(Superseded):
                        await race(_receive_and_send(bot, lease, stop), lease.keep())
