"""Implements `await event`. This is imported on first use, because asyncio is slow to import."""

import asyncio

from tensorferry._core import Event


async def wait(event: Event) -> None:
    """Suspends until the event is complete, with no thread and no polling, and raises its error."""
    if not event.is_complete():
        loop = asyncio.get_running_loop()
        complete = asyncio.Event()
        event.on_complete(lambda _: loop.call_soon_threadsafe(complete.set))
        await complete.wait()
    event.synchronize()
