"""Follows one livecube feed, and prints its rows as a line of JSON whenever they change.

pip install -r requirements.txt
python follow.py nats://127.0.0.1:4222 livecube.changes.1.sales.today.shop:channel
"""

import asyncio
import json
import re
import sys
import time
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import SlowConsumerError

RETRY_AFTER = 5  # seconds, when no snapshot comes
REFRESH_AFTER = 60  # since nothing reveals the loss of a feed's last change

Row = dict[str, Any]
Message = dict[str, Any]  # a change, a snapshot, a heartbeat or a refusal
Stamp = tuple[int, int]  # epoch and seq


def stamp(m: Message) -> Stamp:
    return m["epoch"], m["seq"]


def after(at: Stamp) -> Stamp:
    return at[0], at[1] + 1


class Feed:
    """The copy of one subject. It calls on_change with all the rows whenever they change."""

    def __init__(self, subject: str, on_change: Callable[[list[Row]], None]) -> None:
        parts = re.fullmatch(r"(.+?)\.((?:changes|feeds)\.[^*>]+)", subject)
        if not parts:
            raise ValueError(f"{subject!r} is not the subject of one feed")
        self.subject = subject
        self.heartbeat = f"{parts[1]}.heartbeat"
        self.snapshot_subject = f"{parts[1]}.snapshot.{parts[2]}"
        self.on_change = on_change
        self.nats = Client()
        self.inboxes = self.nats.new_inbox()

        self.rows: dict[str, Row] = {}
        self.at: Stamp = (0, 0)  # of the last message applied
        self.epoch = 0  # the newest that the feed has had, from any publisher
        self.beats: dict[str, Stamp] = {}  # each publisher's last heartbeat
        self.partial: dict[str, Message] = {}  # by subject, until its last part comes

        self.requests = 0
        self.inbox = ""  # of the latest request
        self.buffered: list[Message] | None = []  # None once its snapshot has come
        self.due = 0.0  # for the next request

    async def follow(self, url: str) -> None:
        await self.nats.connect(url, max_reconnect_attempts=-1, reconnected_cb=self.ask, error_cb=self.on_error)
        for subject in self.subject, self.heartbeat, f"{self.inboxes}.*":
            await self.nats.subscribe(subject, cb=self.on_message)
        while True:
            if time.monotonic() >= self.due:
                await self.ask()
            await asyncio.sleep(1)

    async def ask(self) -> None:
        """Requests a snapshot. It will hold all that has come so far, and changes wait for it."""
        self.partial.pop(self.inbox, None)
        self.requests += 1
        self.inbox, self.buffered = f"{self.inboxes}.{self.requests}", []
        self.due = time.monotonic() + RETRY_AFTER
        if self.nats.is_connected:
            await self.nats.publish(self.snapshot_subject, reply=self.inbox)

    async def on_error(self, error: Exception) -> None:
        print(error, file=sys.stderr)
        if isinstance(error, SlowConsumerError):  # an overflow
            self.due = 0

    async def on_message(self, msg: Msg) -> None:
        if not msg.data:  # NATS sends an empty reply if nobody is there to answer
            return
        m: Message = json.loads(msg.data, parse_float=Decimal)  # a float would round large sums
        if "detail" in m:
            print("refused:", m["detail"], file=sys.stderr)
            return
        beat = self.beats.get(m["publisher"], (0, 0))
        if m["epoch"] < beat[0]:
            return
        if msg.subject == self.heartbeat:
            self.beats[m["publisher"]] = stamp(m)
            # After a gap, a new epoch or a new publisher, the feed may have gone on without us.
            if stamp(m) != after(beat):
                await self.ask()
        elif msg.subject in (self.subject, self.inbox) and m["epoch"] >= self.epoch:
            self.epoch = m["epoch"]
            await self.receive(msg.subject, m)

    async def receive(self, subject: str, part: Message) -> None:
        """Takes one part of a change or a snapshot."""
        m = self.partial.pop(subject, None)
        if m is None and part["part"] == 0:
            m = part
        elif m and stamp(part) == stamp(m) and part["part"] == m["part"] + 1:
            m.update(part=part["part"], rows=m["rows"] + part["rows"], removed=m["removed"] + part["removed"])
        else:  # a part is missing
            await self.ask()
            return

        if part["more"]:
            self.partial[subject] = m
        elif subject == self.inbox:
            buffered, self.buffered = self.buffered or [], None
            self.due = time.monotonic() + REFRESH_AFTER
            self.apply(m)
            for change in buffered:
                await self.advance(change)
        else:
            await self.advance(m)

    async def advance(self, m: Message) -> None:
        """Applies a change if it is the next."""
        if self.buffered is not None:
            self.buffered.append(m)
        elif stamp(m) == after(self.at):
            self.apply(m)
        elif stamp(m) > self.at:  # a gap, or a newer epoch
            await self.ask()

    def apply(self, m: Message) -> None:
        columns = m["keys"] if "keys" in m else m["group_id"].split(":")  # a named feed has keys

        def key(row: Row) -> str:
            return repr([row.get(column, ...) for column in columns])

        if m["reset"]:
            self.rows = {}
        for row in m["removed"]:
            self.rows.pop(key(row), None)
        self.rows.update((key(row), row) for row in m["rows"])
        self.at = stamp(m)
        self.on_change(list(self.rows.values()))


def show(rows: list[Row]) -> None:
    print(json.dumps(rows, default=str, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: follow.py NATS_URL SUBJECT")
    asyncio.run(Feed(sys.argv[2], show).follow(sys.argv[1]))
