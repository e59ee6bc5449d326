"""Sending a response's head and body in one write. uvicorn makes two, which costs a fifth of a short list's time."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class CoalescingTransport:
    """Holds a head back until the next write, or until the event loop's next iteration."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._loop, self._held_data = transport, asyncio.get_running_loop(), b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if self._held_data or not data.startswith(b"HTTP/"):
            self._flush(data)
        else:
            self._held_data = data
            self._loop.call_soon(self._flush)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self, data: bytes = b"") -> None:
        data, self._held_data = self._held_data + data, b""
        if data and not self._transport.is_closing():
            self._transport.write(data)


class CoalescingProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, CoalescingTransport(transport)))
