"""A stand-in for SQL Server: just enough of its protocol for a real driver to log in and send SQL.

It runs nothing. A SELECT gets one row with the number 7, and any other statement changes one row.
"""

import re
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

BATCH, TRANSACTION, LOGIN, PRELOGIN = 1, 14, 16, 18
REQUESTS = {5: "BEGIN", 7: "COMMIT", 8: "ROLLBACK"}
COLLATION = bytes.fromhex("0904d00034")


def text(value):
    return bytes([len(value)]) + value.encode("utf-16-le")


def token(kind, body):
    return struct.pack("<BH", kind, len(body)) + body


def done(status=0, count=0):
    return struct.pack("<BHHQ", 0xFD, status, 0, count)


def now_in(database):
    return token(0xE3, b"\1" + text(database) + text(""))


def error(number, message):
    body = struct.pack("<IBBH", number, 1, 16, len(message)) + message.encode("utf-16-le")
    return token(0xAA, body + text("box") + text("") + bytes(4)) + done(2)


class Session(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError, struct.error):
            while True:
                kind, body = self.read()
                answer = self.answer(kind, body)
                self.wfile.write(struct.pack(">BBHHBB", 4, 1, len(answer) + 8, 51, 1, 0) + answer)

    def read(self):
        body, status = b"", 0
        while not status & 1:
            kind, status, size = struct.unpack(">BBH4x", self.rfile.read(8))
            body += self.rfile.read(size - 8)
        return kind, body

    def answer(self, kind, body):
        if kind == PRELOGIN:  # Its version, and that it has no encryption.
            return struct.pack(">BHHBHHB", 0, 11, 6, 1, 17, 1, 255) + bytes([16, 0, 0, 0, 0, 0, 2])
        if kind == LOGIN:
            app, database = (
                body[start : start + 2 * size].decode("utf-16-le")
                for start, size in (struct.unpack_from("<HH", body, at) for at in (48, 68))
            )
            self.server.programs.append(app)
            accepted = b"\1\x74\0\0\4" + text("Microsoft SQL Server") + bytes([16, 0, 0, 0])
            changes = token(0xE3, b"\7\5" + COLLATION + b"\0")
            changes += token(0xE3, b"\4" + text("4096") + text("4096"))
            return now_in(database or "master") + changes + token(0xAD, accepted) + done()
        rest = body[int.from_bytes(body[:4], "little") :]
        if kind == TRANSACTION:
            self.server.received.append(REQUESTS[rest[0]])
            return done()
        if kind != BATCH:
            return done(0x20 if kind == 6 else 0)
        self.server.received.append(sql := rest.decode("utf-16-le"))
        if use := re.fullmatch(r"USE \[?(\w+)\]?", sql.strip(), re.IGNORECASE):
            return now_in(use[1]) + done()
        if sql.startswith("DROP DATABASE"):
            return error(3702, "Cannot drop it.")
        if sql.startswith(("SELECT", "DECLARE")):
            column = struct.pack("<BHIHB", 0x81, 1, 0, 0, 0x38) + text("n")
            return column + struct.pack("<Bi", 0xD1, 7) + done(0x10, 1)
        return done(0x10, 1)


@contextmanager
def stand_in():
    """Gives the server, with its `port`, the SQL that it `received` and its clients' `programs`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Session) as server:
        server.daemon_threads, server.block_on_close = True, False
        server.port, server.received, server.programs = server.server_address[1], [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
