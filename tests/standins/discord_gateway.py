"""The stand-in's gateway: sessions, heartbeats, and the replay that follows a RESUME."""

import asyncio
import json
import time
import uuid
from contextlib import suppress

from aiohttp import web

from tests.standins import discord_payloads as payloads

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 0, 1, 2, 6, 9, 10, 11
GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES = 1, 1 << 9, 1 << 12
MESSAGE_CONTENT = 1 << 15
_PRIVILEGED = 1 << 1 | 1 << 8 | MESSAGE_CONTENT


class Session:
    def __init__(self, socket, intents, shard):
        self.id, self.socket, self.intents = uuid.uuid4().hex, socket, intents
        self.has_direct_chats = shard[0] == 0
        self.has_server = (payloads.GUILD >> 22) % shard[1] == shard[0]
        self.delivered = self.discarded = 0
        self._frames = []

    def add(self, event, data):
        frame = {"op": DISPATCH, "t": event, "s": len(self._frames) + 1, "d": data}
        self._frames.append(json.dumps(frame))

    def discard_events(self):
        """A replay will leave out all that there are now."""
        self.discarded = len(self._frames)

    async def flush(self):
        with suppress(ConnectionError):
            while self.socket is not None and self.delivered < len(self._frames):
                self.delivered += 1
                await self.socket.send_str(self._frames[self.delivered - 1])


class Gateway:
    def __init__(self, token, server):
        self._token, self._server = token, server
        self.sessions, self._sockets, self._closing = {}, set(), set()
        self._connected = asyncio.Event()
        self.heartbeat_ms = 41_250
        self.close_code = None
        """Set it to close the socket of each bot that identifies."""
        self.refusals = 0
        """How many of the next connections are turned away."""
        self.shards = 1
        """How many the bot needs."""
        self.granted = 0
        """The privileged intents that are switched on in the portal."""
        self.identify_seconds, self._identified = 0, float("-inf")
        """A session that starts sooner after another is turned away."""
        self.sessions_left = 1000
        self.identifies = self.resumes = self.heartbeats = 0

    async def ready(self):
        while sum(s.socket is not None for s in self.sessions.values()) < self.shards:
            self._connected.clear()
            await self._connected.wait()

    @property
    def shows_content(self):
        return any(session.intents & MESSAGE_CONTENT for session in self.sessions.values())

    async def dispatch(self, event, data, intent=0):
        """With no session the event is lost; a session that has lost its socket keeps it."""
        in_server = "guild_id" in data or event.startswith("GUILD_")
        sessions = [
            s
            for s in self.sessions.values()
            if s.intents & intent == intent and (s.has_server if in_server else s.has_direct_chats)
        ]
        for session in sessions:
            session.add(event, data)
        for session in sessions:
            await session.flush()

    async def drop(self, code=4000, *, resumable=True):
        for session in self.sessions.values():
            session.socket = None
        if not resumable:
            self.sessions.clear()
        for socket in list(self._sockets):
            await socket.close(code=code)

    async def serve(self, request):
        if self.refusals:
            self.refusals -= 1
            return web.Response(status=503)
        socket, session = web.WebSocketResponse(timeout=1), None
        try:
            await socket.prepare(request)
        except ConnectionError:  # the bot has gone already
            return web.Response()
        self._sockets.add(socket)
        with suppress(ConnectionError):
            await socket.send_json({"op": HELLO, "d": {"heartbeat_interval": self.heartbeat_ms}})
            async for frame in socket:
                packet = frame.json()
                if packet["op"] == HEARTBEAT:
                    self.heartbeats += 1
                    await socket.send_json({"op": HEARTBEAT_ACK})
                elif packet["op"] == IDENTIFY:
                    session = await self._identify(socket, packet["d"], request.host)
                elif packet["op"] == RESUME:
                    session = await self._resume(socket, packet["d"])
        self._sockets.remove(socket)
        if session and session.socket is socket:
            session.socket = None
            if socket.close_code in (1000, 1001):
                del self.sessions[session.id]
        return socket

    def _objection(self, data, shard):
        if data["token"] != self._token:
            return 4004
        if data["intents"] & _PRIVILEGED & ~self.granted:
            return 4014
        return 4011 if shard[1] < self.shards else self.close_code

    async def _identify(self, socket, data, host):
        self.identifies += 1
        self.sessions_left -= 1
        shard = data.get("shard", [0, 1])
        if code := self._objection(data, shard):
            await socket.close(code=code)
            return None
        if time.monotonic() - self._identified < self.identify_seconds:
            await socket.send_json({"op": INVALID_SESSION, "d": False})
            return None
        self._identified = time.monotonic()
        session = Session(socket, data["intents"], shard)
        has_server = session.has_server and self._server.has_bot
        ready = {
            "v": 10,
            "user": payloads.own_user(),
            "guilds": [{"id": str(payloads.GUILD), "unavailable": True}] * has_server,
            "shard": shard,
            "session_id": session.id,
            "resume_gateway_url": f"ws://{host}/resume",
            "application": {"id": str(payloads.APPLICATION), "flags": 0},
        }
        session.add("READY", ready)
        if session.intents & GUILDS and has_server:
            session.add("GUILD_CREATE", self._server.listed())
        self.sessions[session.id] = session
        self._connected.set()
        await session.flush()
        return session

    async def _resume(self, socket, data):
        session = self.sessions.get(data["session_id"])
        if session is None:
            await socket.send_json({"op": INVALID_SESSION, "d": False})
            return None
        self.resumes += 1
        displaced, session.socket = session.socket, socket
        session.delivered = max(data["seq"], session.discarded)
        session.add("RESUMED", {})
        self._connected.set()
        await session.flush()
        if displaced is not None:  # whose process may be frozen, and never answer
            self._closing.add(task := asyncio.create_task(displaced.close(code=4000)))
            task.add_done_callback(self._closing.discard)
        return session
