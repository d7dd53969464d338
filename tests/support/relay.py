"""A network between a client and a server on loopback, which a test can break."""

import select
import socket
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.port = ("127.0.0.1", target_port), self.server_address[1]
        self.pairs = []
        self.lose_answer_to = None  # the next request with these bytes is carried out, and the client never hears

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
        for _, server in self.pairs:
            server.close()

    def cut(self):
        """Each client loses its connection, and the server does not notice."""
        for client, _ in self.pairs:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)


class _Handler(BaseRequestHandler):
    def handle(self):
        relay, client, server = self.server, self.request, socket.create_connection(self.server.target)
        relay.pairs.append((client, server))
        with suppress(OSError, ValueError):
            while data := (source := select.select([client, server], [], [])[0][0]).recv(1 << 16):
                (server if source is client else client).sendall(data)
                if relay.lose_answer_to and relay.lose_answer_to in data:
                    relay.lose_answer_to = None
                    server.recv(1 << 16)
                    return
