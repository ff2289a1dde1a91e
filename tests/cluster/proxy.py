"""A TCP proxy on loopback, between a node and the tests' own server, that can go wrong."""

import contextlib
import socket
import threading


class Link:
    """One connection through the proxy."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        self.silent = False
        self.deaf = False  # the server's answers are dropped
        self.transaction = b""  # what the client has sent since its last BEGIN

    def cut(self):
        for end in (self.client, self.server):
            hang_up(end)


def hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, server_port):
        self.mutes_listen = False
        self._server_port = server_port
        self._door = socket.create_server(("127.0.0.1", 0))
        self.port = self._door.getsockname()[1]
        self._lock = threading.Lock()
        self._links = set()
        self._newcomers = "pass"
        self._trap = self._stall = None
        self._closed = threading.Event()
        self._doorman = threading.Thread(target=self._accept, daemon=True)
        self._doorman.start()

    def close(self):
        self._closed.set()
        socket.create_connection(("127.0.0.1", self.port)).close()  # wakes the doorman
        self._doorman.join()
        self._door.close()
        self.cut()

    def cut(self):
        """Close every connection, and new ones too until `mend`. Returns how many there were."""
        with self._lock:
            self._newcomers = "cut"
            for link in self._links:
                link.cut()
            return len(self._links)

    def silence(self):
        """Drop all traffic. Only connections that are made after `mend` work again.

        Returns how many connections it has silenced.
        """
        with self._lock:
            self._newcomers = "silence"
            working = [link for link in self._links if not link.silent]
            for link in working:
                link.silent = True
            return len(working)

    def mend(self):
        self._newcomers = "pass"

    def cut_at_commit(self, statement, fate, *, stay_cut=False, meanwhile=None):
        """Cut the connection of the next transaction that has `statement`, as it commits.

        The COMMIT is "lost", "unanswered", or "late": passed on when the trap's `deliver` is set.
        `meanwhile` is called before the client hears of it.
        """
        self._trap = trap = Trap(statement.encode(), fate, stay_cut, meanwhile)
        return trap

    def stall(self, statement, *, midway):
        """Go silent just before `statement`, or midway through it. Returns an event for that."""
        self._stall = statement.encode(), midway, (stalled := threading.Event())
        return stalled

    def _accept(self):
        while True:
            client, _ = self._door.accept()
            if self._closed.is_set():
                client.close()
                return
            threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            server.connect(("127.0.0.1", self._server_port))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = Link(client, server)
            with self._lock:
                if self._newcomers == "cut":
                    return
                link.silent = self._newcomers == "silence"
                self._links.add(link)
            answers = threading.Thread(target=self._pass_answers, args=[link], daemon=True)
            answers.start()
            with contextlib.suppress(OSError):
                self._pass_requests(link)
            if not link.silent:  # or the server must not hear that the client has left
                link.cut()
            answers.join()
            with self._lock:
                self._links.remove(link)

    def _pass_requests(self, link):
        while data := link.client.recv(1 << 16):
            if self.mutes_listen:
                data = data.replace(b"LISTEN actors", b"LISTEN nobody")
            if trap := self._sprung_by(link, data):
                return self._spring(trap, link, data)
            if self._stall and self._stall[0] in data:
                (_, midway, stalled), self._stall = self._stall, None
                self.silence()
                link.server.sendall(data[:-30] if midway else b"")  # all but the parameters' end
                stalled.set()
            if not link.silent:
                link.server.sendall(data)
        return None

    def _pass_answers(self, link):
        with contextlib.suppress(OSError):
            while (data := link.server.recv(1 << 16)) and not link.deaf:
                if not link.silent:
                    link.client.sendall(data)
        if not link.silent:
            link.cut()

    def _sprung_by(self, link, data):
        if (trap := self._trap) is None:
            return None
        link.transaction = data if b"BEGIN" in data else link.transaction + data
        if (b"COMMIT\0" in data or data.endswith(b"COMMIT")) and trap.is_in(link.transaction):
            self._trap = None
            return trap
        return None

    def _spring(self, trap, link, commit):
        if trap.meanwhile:
            link.silent = True
            trap.meanwhile()
            link.silent = False
        link.deaf = True
        if trap.stay_cut:
            self._newcomers = "cut"
        if trap.fate == "late":
            hang_up(link.client)
            trap.sprung.set()
            while not (trap.deliver.wait(0.02) or self._closed.is_set()):
                pass
        if trap.fate != "lost":
            link.server.sendall(commit)
            link.client.recv(1)  # returns when the dropped answer has cut the link
        trap.sprung.set()


class Trap:
    def __init__(self, statement, fate, stay_cut, meanwhile):
        self.statement, self.fate = statement, fate
        self.stay_cut, self.meanwhile = stay_cut, meanwhile
        self.sprung = threading.Event()
        self.deliver = threading.Event()

    def is_in(self, transaction):
        # The MySQL store sends its values in hexadecimal.
        return self.statement in transaction or self.statement.hex().encode() in transaction
