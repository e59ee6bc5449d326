"""A TCP proxy on loopback that can drop its connections without telling either end, as a firewall does."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from select import select


class DroppingProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), self._forward)
        self.port, self._target_port, self._generation = self.server_address[1], target_port, 0

    def drop_connections(self):
        self._generation += 1

    def _forward(self, client, *_):
        generation = self._generation
        with socket.create_connection(("127.0.0.1", self._target_port)) as server, suppress(OSError):
            peers = {client: server, server: client}
            while data := (source := select(list(peers), [], [])[0][0]).recv(65_536):
                if generation == self._generation:
                    peers[source].sendall(data)


@contextmanager
def start_proxy(target_port):
    with DroppingProxy(target_port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
