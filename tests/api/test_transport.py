"""A response's head is sent with its body, and never held back for long."""

import asyncio
from unittest.mock import Mock, call

import pytest
from whyldr.api.transport import CoalescingTransport

HEAD, CONTINUE = b"HTTP/1.1 200 OK\r\n\r\n", b"HTTP/1.1 100 Continue\r\n\r\n"


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        ([HEAD, b"body"], [HEAD + b"body"]),
        ([HEAD, b"first", b"second"], [HEAD + b"first", b"second"]),
        ([HEAD, b""], [HEAD]),
        ([CONTINUE], [CONTINUE]),
    ],
)
@pytest.mark.parametrize("is_closed", [False, True])
def test_writes_arrive_in_order_by_the_next_iteration(writes, expected, is_closed):
    socket = Mock(is_closing=lambda: False)

    async def send_response():
        transport = CoalescingTransport(socket)
        for data in writes:
            transport.write(data)
        transport.close() if is_closed else await asyncio.sleep(0)
        return list(socket.mock_calls)

    assert asyncio.run(send_response()) == [*map(call.write, expected), *[call.close()] * is_closed]
