#!/usr/bin/env python3
"""A keyfan worker on the standard library. Put your own work in handle()."""

import http.client
import json
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from typing import Any

SOCKET = os.environ.get("KEYFAN_SOCKET", os.path.join(tempfile.gettempdir(), "keyfan.sock"))
STREAM = os.environ.get("KEYFAN_STREAM", "")

Json = dict[str, Any]


def handle(task: Json, lost: threading.Event) -> None:
    """Do one task, or raise to have it retried. Return early once `lost` is set."""
    job = json.loads(task.get("value") or "{}")
    lost.wait(job.get("seconds", 0))


class Connection(http.client.HTTPConnection):
    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(60)
        self.sock.connect(SOCKET)


def call(verb: str, body: Json, give_up: threading.Event | None = None) -> Json:
    """Post until the sidecar answers: it may be restarting, or waiting for an owner."""
    while not (give_up and give_up.is_set()):
        connection = Connection("keyfan")
        try:
            connection.request("POST", f"/v1/{verb}", json.dumps(body))
            response = connection.getresponse()
            reply: Json = json.load(response)
            if response.status in (200, 409):
                return reply
            if response.status != 503:
                sys.exit(f"{verb}: {reply['error']['message']}")
        except (OSError, http.client.HTTPException) as error:
            print(f"{verb}: {error}", file=sys.stderr)
        finally:
            connection.close()
        time.sleep(1)
    return {}


def run(task: Json) -> str:
    """Handle a task while extending its lease, and report how it ended."""
    ids: Json = {"ids": [task["id"]]}
    finished, lost = threading.Event(), threading.Event()

    def extend() -> None:
        while not lost.is_set() and not finished.wait(task["lease_seconds"] / 3):
            if call("extend", ids, finished).get("lost"):
                lost.set()

    threading.Thread(target=extend, daemon=True).start()
    verb, body = "ack", ids
    try:
        handle(task, lost)
    except Exception as error:
        verb, body = "nack", ids | {"reason": repr(error)}
    finished.set()
    return "lost" if lost.is_set() or call(verb, body)["lost"] else verb


def main() -> None:
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    while not stopping.is_set():
        reply = call("pull", {"stream": STREAM, "wait": "2s"}, stopping)
        for task in reply.get("tasks", []):
            print(run(task), f"{task['partition']}/{task['offset']}", flush=True)
        if reply.get("draining"):
            stopping.wait(1)


if __name__ == "__main__":
    main()
