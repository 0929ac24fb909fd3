"""The transport against a TLS peer that says all it has to say, and hangs up."""

import asyncio
import socket
import ssl

import uvloop

from navarch.kube import Connection
from navarch.kube.transport import Transport
from navarch.sandbox.pki import Authority

SIZES = range(2**17, 2**21, 2**16)
"""The hang-up must come while reading is paused and little is left, which depends on buffer sizes."""


def answer_and_hang_up(listener, pair, size):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pair.certificate, pair.key)
    with tls.wrap_socket(listener.accept()[0], server_side=True) as peer:
        peer.recv(2**16)
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (size, bytes(size)))


def test_a_slow_reader_gets_all_that_came_before_the_hang_up(tmp_path):
    pair = Authority(tmp_path).issue_server()

    async def read_slowly(listener, size):
        server = f"https://127.0.0.1:{listener.getsockname()[1]}"
        transport, received = Transport(Connection(server=server, insecure=True)), bytearray()
        peer = asyncio.create_task(asyncio.to_thread(answer_and_hang_up, listener, pair, size))
        try:
            async with transport.open("GET", "/") as response:
                async for chunk in response.content.iter_chunked(2**16):
                    received += chunk
                    await asyncio.sleep(0.001)
        finally:
            await transport.close()
            await peer
        return len(received)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert [uvloop.run(read_slowly(listener, size)) for size in SIZES] == list(SIZES)
