"""A server on loopback that speaks no protocol of its own, for tests of the very bytes."""

import socket
import socketserver
import threading


class RawServer(socketserver.ThreadingTCPServer):
    """Use it in a `with`. Gives each connection's socket to `talk`."""

    daemon_threads = True

    def __init__(self, talk, *, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.talk, self.tls, self.connections = talk, tls, 0
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def process_request_thread(self, peer, _):
        self.connections += 1
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        try:
            if self.tls:
                peer = self.tls.wrap_socket(peer, server_side=True)
            self.talk(peer)
        except OSError:
            pass  # the client has left
        finally:
            peer.close()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
