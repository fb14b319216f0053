"""A service that keyrail posts records to. It needs no Kafka client.

A record's key is an account, and its value a charge such as {"cents": 1200}.
To see retries, add "fail": 2, and the first two attempts are answered with 500.
"""

import argparse
import json
import signal
import sqlite3
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote_to_bytes


class Ledger:
    """Stands for your database. Being in memory, it forgets all at a restart."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE TABLE charges (id TEXT PRIMARY KEY, account BLOB, cents INTEGER)")

    def charge(self, record_id: str, account: bytes, cents: int) -> None:
        """A crash can repeat a call, so the record's id is stored with its effect."""
        with self._lock, self._db:
            insert = "INSERT OR IGNORE INTO charges VALUES (?, ?, ?)"
            if self._db.execute(insert, (record_id, account, cents)).rowcount:
                print(f"charged {account!r} {cents} cents", flush=True)


ledger = Ledger()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keeps connections open between calls

    def do_GET(self) -> None:
        self.reply(HTTPStatus.OK if self.path == "/ready" else HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/events":
            self.reply(HTTPStatus.NOT_FOUND)
        elif "Keyrail-Tombstone" in self.headers:
            self.reply(HTTPStatus.OK)
        else:
            self.charge(body)

    def charge(self, body: bytes) -> None:
        try:
            event = json.loads(body)
            cents, failures = int(event["cents"]), int(event.get("fail", 0))
        except (ValueError, KeyError, TypeError, OverflowError):
            # Waiting will not repair the record. 422 dead-letters it, with this text.
            self.reply(HTTPStatus.UNPROCESSABLE_ENTITY, 'want {"cents": NUMBER}')
            return
        if int(self.headers["Keyrail-Attempt"]) <= failures:
            # keyrail retries it, and the account's later records wait for it.
            self.reply(HTTPStatus.INTERNAL_SERVER_ERROR, "asked to fail")
            return
        account = unquote_to_bytes(self.headers.get("Keyrail-Key", ""))
        ledger.charge(self.headers["Keyrail-Id"], account, cents)
        self.reply(HTTPStatus.OK)

    def reply(self, status: HTTPStatus, text: str = "") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Keeps a line for each request out of the log."""


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # above the route's concurrency, since each call connects


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8080)
    args = parser.parse_args()

    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, lambda _signal, _frame: sys.exit(0))
    with Server((args.host, args.port), Handler) as server:
        print(f"listening on {args.host}:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
