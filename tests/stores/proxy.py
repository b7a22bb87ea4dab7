"""A loopback proxy in front of a test's own server, which can lose or change traffic."""

import socket
import socketserver
from contextlib import contextmanager, suppress
from selectors import EVENT_READ, DefaultSelector
from threading import Thread


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.port = port, self.server_address[1]
        self.faults = 0
        self.requests = []
        """What clients sent, as it arrived."""
        self.bytes_returned = 0
        self.rewrite = lambda request: request
        self._fault = None

    def drop_reply_to(self, marker):
        """Once: let the server act on a request that holds `marker`, then hang up."""
        self._fault = marker, "drop reply"

    def drop_request(self, marker):
        self._fault = marker, "drop request"

    def answer(self, marker, reply):
        """Once: give this reply in the server's stead."""
        self._fault = marker, reply

    def fault_for(self, request):
        if self._fault is None or self._fault[0] not in request:
            return None
        (_, fault), self._fault = self._fault, None
        self.faults += 1
        return fault


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with (
            suppress(OSError),
            socket.create_connection(("127.0.0.1", self.server.target)) as upstream,
            DefaultSelector() as selector,
        ):
            for end in (self.request, upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(end, EVENT_READ)
            self._fault = None
            while all(self._pass(key.fileobj, upstream) for key, _ in selector.select()):
                pass

    def _pass(self, source, upstream):
        """Move what has arrived. False to hang up."""
        proxy = self.server
        if not (data := source.recv(1 << 20)):
            return False
        if source is upstream:
            if self._fault and b" 100 Continue" not in data[:30]:
                return False
            proxy.bytes_returned += len(data)
            self.request.sendall(data)
            return True
        proxy.requests.append(data)
        self._fault = self._fault or proxy.fault_for(data)
        if isinstance(self._fault, bytes):
            self.request.sendall(self._fault)
        elif self._fault != "drop request":
            upstream.sendall(proxy.rewrite(data))
            return True
        return False


@contextmanager
def proxy_to(port):
    with Proxy(port) as proxy:
        Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
