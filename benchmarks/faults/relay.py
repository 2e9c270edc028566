"""The network between the agent and the broker, on loopback. It can go dead without either end being told."""

import select
import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, broker_port):
        self._broker = ("127.0.0.1", broker_port)
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self.dead = False  # connections that this meets stay open and carry nothing, for good; new ones wait
        self._running = True
        self._thread = threading.Thread(target=self._carry)

    def _carry(self):
        peers, abandoned = {}, []
        while self._running:
            ready = select.select([] if self.dead else [self._server, *peers], [], [], 0.1)[0]
            if self.dead:
                abandoned += peers
                peers.clear()
                continue
            for line in ready:
                if line is self._server:
                    peers |= self._accept()
                elif line in peers and not _forward(line, peers[line]):
                    other = peers.pop(line)
                    peers.pop(other).close()
                    other.close()
        for line in [self._server, *peers, *abandoned]:
            line.close()

    def _accept(self):
        near, _ = self._server.accept()
        try:
            far = socket.create_connection(self._broker)
        except OSError:
            near.close()
            return {}
        for line in (near, far):
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            line.settimeout(5)
        return {near: far, far: near}

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._running = False
        self._thread.join()


def _forward(source, target):
    with suppress(OSError):
        if data := source.recv(65536):
            target.sendall(data)
            return True
    return False
