"""Driving the real application by keys, and reading its screen as a user would."""

import asyncio
import re
import time
from contextlib import asynccontextmanager

import pytest

from overread_tui.app import OverreadApp
from support import PASSPHRASE

PATIENCE = 180


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def lines(self):
        update = self.app.screen._compositor.render_full_update()
        return ["".join(strip.text for strip in line) for line in update.strips]

    @property
    def screen(self):
        return "\n".join(self.lines)

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        """Pasted, since each key costs a whole refresh."""
        self.app.focused.value = str(text)
        await self.pilot.pause()

    async def fill(self, *texts):
        for text in texts:
            await self.type(text)
            await self.press("enter")

    async def click(self, text, times=1):
        y = next(y for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(self.lines[y].index(text), y), times=times)

    async def sees(self, *texts):
        """Wait until all are on the screen. Any run of spaces is as good as one."""
        deadline = time.monotonic() + PATIENCE
        while not all(text in re.sub(" +", " ", self.screen) for text in texts):
            assert time.monotonic() < deadline, f"{texts} never appeared in:\n{self.screen}"
            assert self.app.return_code is None
            await asyncio.sleep(0.1)
        await self.pilot.pause()


@pytest.fixture
def tui(folders, monkeypatch):
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.delenv("NO_COLOR", raising=False)

    @asynccontextmanager
    async def opened(user="ada", passphrase=PASSPHRASE, size=(80, 24), **options):
        async with OverreadApp(folders, user, passphrase, **options).run_test(size=size) as pilot:
            yield User(pilot)

    return opened
