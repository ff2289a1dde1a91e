"""A TCP proxy on loopback, between a node and the tests' own server, that can go wrong."""

import contextlib
import re
import socket
import threading

# Messages of PostgreSQL's protocol: https://www.postgresql.org/docs/current/protocol-message-formats.html
PARSE = re.compile(rb"P....(\w*)\0(/\* actors[^\0]*)\0", re.DOTALL)
BIND = re.compile(rb"B....\0(\w*)\0(.*)E\0\0\0\x09\0\0\0\0\0", re.DOTALL)
NO_RESULTS = re.compile(rb"\0\0\0\x02\[\]\0\0..\[", re.DOTALL)
NO_CLAIM = re.compile(rb"\]\0\0\0\x02\[\]")


class Link:
    """One connection through the proxy."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        self.silent = False
        self.deaf = False  # the server's answers are dropped
        self.transaction = b""  # what the client has sent since its BEGIN
        self.prepared = {}

    def commits(self, data):
        """Return what `data` commits, if it is a COMMIT or a write outside any transaction."""
        self.prepared.update(PARSE.findall(data))
        bound = BIND.search(data)
        statement = self.prepared.get(bound[1], b"") if bound else b""
        if b"WITH given" in statement:  # Its text is the same whatever it does.
            data = b"" if NO_RESULTS.search(bound[2]) else b"succeeded"
            data += b"" if NO_CLAIM.search(bound[2]) else b"running"
        elif b"WITH task" in statement:
            data += statement
        elif not (self.transaction or b"BEGIN" in data):
            return None
        if not (self.transaction or b"BEGIN" in data):
            return data
        self.transaction += data
        if re.search(rb"(COMMIT|ROLLBACK)(\0|$)", data):
            transaction, self.transaction = self.transaction, b""
            return transaction if b"COMMIT" in data else None
        return None

    def cut(self):
        for end in (self.client, self.server):
            hang_up(end)


def hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, server_port):
        self.mutes_listen = False
        self.requests = []  # Each is one round trip.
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

    def cut_at_commit(self, statement, fate, *, stay_cut=False, meanwhile=None, afterwards=None):
        """Cut the connection of the next transaction that has `statement`, as it commits.

        The COMMIT is "lost", "unanswered", or "late": passed on when the trap's `deliver` is set.
        `meanwhile` runs before the server hears of it, and `afterwards` before the client does.
        """
        self._trap = trap = Trap(statement.encode(), fate, stay_cut, meanwhile, afterwards)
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
            self.requests.append(data)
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
        if (committed := link.commits(data)) and (trap := self._trap) and trap.is_in(committed):
            self._trap = None
            return trap
        return None

    def _spring(self, trap, link, commit):
        if trap.meanwhile:
            link.silent = True
            trap.meanwhile()
            link.silent = False
        if trap.afterwards:
            link.silent = True
            link.server.sendall(commit)
            trap.afterwards()
            link.silent = False
            return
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
    def __init__(self, statement, fate, stay_cut, meanwhile, afterwards):
        self.statement, self.fate = statement, fate
        self.stay_cut, self.meanwhile, self.afterwards = stay_cut, meanwhile, afterwards
        self.sprung = threading.Event()
        self.deliver = threading.Event()

    def is_in(self, transaction):
        # The MySQL store sends its values in hexadecimal.
        return self.statement in transaction or self.statement.hex().encode() in transaction
