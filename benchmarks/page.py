#!/usr/bin/env python3
"""Opens `tenon ui` in Chromium on a large cluster, and times the first picture, a search and a change."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import objects
from large_cluster import free_port, peak_mib, serve, write_inputs
from objects import Json
from run import build
from stand_in import Store

PATIENCE_SECONDS = 120
CHANGES = 5
DRAWN = "document.querySelectorAll('#fleet [data-node]').length"
SEARCH = "query.value = 'team-1'; query.dispatchEvent(new Event('input'))"


class Browser:
    def __init__(self, folder: str) -> None:
        flags = [
            "--headless",
            "--remote-debugging-pipe",
            "--disable-background-networking",
            f"--user-data-dir={folder}",
        ]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] + ["--no-sandbox"] * (os.getuid() == 0)
        # Chromium reads commands from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.session: Json = {}
        target = self.call("Target.createTarget", {"url": "about:blank"})
        self.session = self.call("Target.attachToTarget", target | {"flatten": True})

    def call(self, method: str, params: Json) -> Json:
        requests, replies = self.process.stdin, self.process.stdout
        assert requests and replies
        requests.write(json.dumps({"id": 1, "method": method, "params": params} | self.session).encode() + b"\0")
        requests.flush()
        while "id" not in (reply := json.loads(b"".join(iter(lambda: replies.read(1).strip(b"\0"), b"")))):
            pass
        return dict(reply.get("result", {}))

    def seconds_until(self, condition: str, since: float) -> float:
        """Until a frame has been painted in which it holds."""
        script = f"new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(Boolean({condition})))))"
        while (
            not self.call("Runtime.evaluate", {"expression": script, "awaitPromise": True})
            .get("result", {})
            .get("value")
        ):
            if time.time() > since + PATIENCE_SECONDS:
                sys.exit(f"gave up waiting until {condition}")
            time.sleep(0.05)
        return round(time.time() - since, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="each comes with 30 pods")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tenon", type=Path, help="the binary to run; by default a release build is made")
    args = parser.parse_args()
    tenon, (store, server), port = args.tenon or build(), serve(Random(args.seed), args.nodes), free_port()
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_inputs(server, Path(folder))
        browser, started = Browser(folder), time.time()
        command = [
            str(tenon.resolve()),
            "ui",
            f"--port={port}",
            "--kubeconfig=kubeconfig",
            "--instance-types=types.json",
        ]
        process = subprocess.Popen(command, cwd=folder, env={}, stdout=subprocess.PIPE)
        try:
            assert process.stdout
            process.stdout.readline()
            result = {"seconds_to_read": round(time.time() - started, 2)} | measure(browser, store, port)
            print(json.dumps(result | {"peak_mib": peak_mib(process.pid)}, indent=2))
        finally:
            process.kill()
            browser.process.terminate()


def measure(browser: Browser, store: Store, port: int) -> Json:
    nodes, opened, changes = len(store.objects["nodes"]), time.time(), []
    browser.call("Page.navigate", {"url": f"http://127.0.0.1:{port}/"})
    drawn, asked = browser.seconds_until(f"{DRAWN} >= {nodes}", opened), time.time()
    browser.call("Runtime.evaluate", {"expression": SEARCH})
    found = browser.seconds_until("document.querySelector('#matches button')", asked)
    planned = browser.seconds_until("document.querySelector('main').textContent.includes('would end at')", opened)
    instance_type, room = next(iter(objects.allocatable_by_type().items()))
    for name in (f"latecomer-{number}" for number in range(CHANGES)):
        added = time.time()
        store.put("nodes", objects.node(name, instance_type, objects.ZONES[0], room))
        changes.append(browser.seconds_until(f"document.querySelector('#fleet [data-node={name}]')", added))
    return {
        "seconds_to_draw": drawn,
        "seconds_to_find": found,
        "seconds_to_plan": planned,
        "seconds_to_follow": changes,
    }


if __name__ == "__main__":
    main()
