"""As much of a Kubernetes API server as `tenon run` needs, on loopback. No scheduler or kubelet goes with it."""

import base64
import json
import ssl
import threading
import time
from collections import defaultdict
from contextlib import suppress
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from objects import Json


class Store:
    """Objects by resource and name, and every change since the first."""

    def __init__(self) -> None:
        self.objects: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        self.changes: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        self.writes: list[tuple[float, str, str]] = []
        self.changed = threading.Condition()
        self.version = 1

    def load(self, resource: str, item: Json) -> None:
        item["metadata"]["resourceVersion"] = "1"
        self.objects[resource][item["metadata"]["name"]] = item

    def put(self, resource: str, item: Json) -> Json:
        with self.changed:
            self.version += 1
            name, now = item["metadata"]["name"], time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            defaults = {"uid": f"{resource}-{name}", "creationTimestamp": now, "generation": 1}
            item["metadata"] = defaults | item["metadata"] | {"resourceVersion": str(self.version)}
            self.objects[resource][name] = item
            self.changes[resource].append((self.version, json.dumps({"type": "MODIFIED", "object": item})))
            self.changed.notify_all()
        return item


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, store: Store) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.store = store


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_GET(self) -> None:
        resource, name, query = self.route()
        store = self.server.store
        # Tenon selects by field only for the pause, a node's pods and others' Leases, and none of them matters here.
        items = {} if "fieldSelector" in query else store.objects[resource]
        if "watch" in query:
            self.watch("" if "fieldSelector" in query else resource, query)
        elif name:
            self.reply(items.get(name))
        else:
            start, limit = int(query.get("continue", 0)), int(query.get("limit", len(items)))
            token = str(start + limit) if start + limit < len(items) else ""
            metadata = {"resourceVersion": str(store.version), "continue": token}
            self.reply({"metadata": metadata, "items": list(islice(items.values(), start, start + limit))})

    def do_POST(self) -> None:
        (resource, _, query), item = self.route(), self.body()
        if "dryRun" in query:
            self.call_webhook(item)
        elif resource != "events":
            item = self.server.store.put(resource, merged({}, item))
        self.reply(item)

    def do_PATCH(self) -> None:
        (resource, name, _), store = self.route(), self.server.store
        self.reply(store.put(resource, merged(store.objects[resource].get(name, {}), self.body())))

    def do_PUT(self) -> None:
        self.reply(self.server.store.put(self.route()[0], self.body()))

    def do_DELETE(self) -> None:
        self.body()
        self.reply(None)

    def route(self) -> tuple[str, str, dict[str, str]]:
        url = urlsplit(self.path)
        parts = url.path.split("/")[3 if url.path.startswith("/api/") else 4 :]
        resource, name, *_ = [*(parts[2:] if parts[0] == "namespaces" and len(parts) > 2 else parts), ""]
        if self.command != "GET":
            self.server.store.writes.append((time.time(), self.command, resource))
        return resource, name, dict(parse_qsl(url.query))

    def body(self) -> Any:
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def reply(self, item: Json | None) -> None:
        absent = {"kind": "Status", "status": "Failure", "reason": "NotFound", "message": "not found", "code": 404}
        text = json.dumps(item or absent).encode()
        self.send_response(200 if item else 404)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def watch(self, resource: str, query: dict[str, str]) -> None:
        self.send_response(200)
        self.send_header("Connection", "close")
        self.end_headers()
        store, since = self.server.store, int(query["resourceVersion"])
        changes, sent, end = store.changes[resource], 0, time.monotonic() + int(query["timeoutSeconds"])
        with suppress(ConnectionError):
            while (left := end - time.monotonic()) > 0:
                with store.changed:
                    if sent == len(changes):
                        store.changed.wait(left)
                    news, sent = changes[sent:], len(changes)
                self.wfile.write("".join(f"{line}\n" for version, line in news if version > since).encode())

    def call_webhook(self, pod: Json) -> None:
        hooks = self.server.store.objects["mutatingwebhookconfigurations"]["tenon"]["webhooks"]
        target = next(hook["clientConfig"] for hook in hooks if hook["name"].startswith("probe."))
        trust = ssl.create_default_context(cadata=base64.b64decode(target["caBundle"]).decode())
        url, review = urlsplit(target["url"]), {"request": {"uid": "1", "namespace": "tenon", "object": pod}}
        connection = HTTPSConnection(url.netloc, context=trust)
        connection.request("POST", url.path, json.dumps(review), {"Content-Type": "application/json"})
        connection.getresponse().read()

    def log_message(self, format: str, *args: object) -> None:
        pass


def merged(stored: Any, patch: Any) -> Any:
    """Applies a JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    base = stored if isinstance(stored, dict) else {}
    result = base | {key: merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in result.items() if value is not None}
