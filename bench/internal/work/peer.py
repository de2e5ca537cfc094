"""Runs contests with kazoo. It mirrors contend.go and tally.go, and protocol.go has its protocol."""

import itertools
import os
import platform
import sys
import threading
import time
import traceback

from kazoo.client import KazooClient
from kazoo.version import __version__


def each(n, task):
    """Runs task for 0 to n-1, each on a thread of its own."""

    def run(i):
        try:
            task(i)
        except Exception:
            traceback.print_exc()
            os._exit(1)

    threads = [threading.Thread(target=run, args=(i,)) for i in range(n)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Contest:
    def __init__(self, recipe, servers, paths, gated, *numbers):
        self.recipe, self.gated = recipe, gated == "true"
        self.servers, self.paths = servers.split(","), paths.split(",")
        self.sessions, self.workers, self.holders, self.lead, self.pace, self.hold, self.warm, self.length = map(int, numbers)
        self.turns = itertools.count(1)

        self.mutex = threading.Lock()  # guards what follows
        self.latencies = []
        self.inside = self.grants = self.overlaps = self.first = self.left = self.began = self.elapsed = 0
        self.opened = self.done = False

    def run(self):
        clients = [KazooClient(self.servers[i % len(self.servers)], timeout=10) for i in range(self.sessions)]
        each(self.sessions, lambda i: clients[i].start(timeout=60))
        self.start = time.perf_counter_ns()
        each(self.workers, lambda i: self.contend(clients[i % self.sessions], self.paths[i % len(self.paths)]))
        each(self.sessions, lambda i: (clients[i].stop(), clients[i].close()))
        return " ".join(map(str, [self.overlaps, self.elapsed, *self.latencies]))

    def contend(self, client, path):
        lock = None
        while not self.done:
            turn = next(self.turns)
            if (early := self.start + turn * self.pace - time.perf_counter_ns()) > 0:
                time.sleep(early / 1e9)
            asked = time.perf_counter_ns()
            if lock is None or "#" in path:
                lock = self.open(client, path.replace("#", str(turn)))
            if self.recipe == "election":
                lock.run(self.section, asked)
            else:
                with lock:
                    self.section(asked)
            if self.gated:
                return

    def open(self, client, path):
        if self.recipe == "semaphore":
            return client.Semaphore(path, max_leases=self.holders)
        return {"mutex": client.Lock, "election": client.Election, "writer": client.WriteLock}[self.recipe](path)

    def section(self, asked):
        with self.mutex:
            if self.gated and not self.opened:
                sys.stdin.readline()
                self.opened = True
        self.enter(asked)
        time.sleep(self.hold / 1e9)  # even zero lets other threads run
        with self.mutex:
            self.inside -= 1
            self.left = time.perf_counter_ns()

    def enter(self, asked):
        with self.mutex:
            now = time.perf_counter_ns()
            self.inside += 1
            self.grants += 1
            if self.inside > self.holders:
                self.overlaps += 1
                self.done = True
            self.first = self.first or now
            if self.began and not self.done:
                self.latencies.append(now - max(asked, self.left if self.holders == 1 else 0))
                self.elapsed = now - self.began
                self.done = self.elapsed >= self.length
            elif not self.began and self.grants > self.lead and now - self.first >= self.warm:
                self.began = now


for line in sys.stdin:
    if line.strip() == "version":
        print(__version__, "on Python", platform.python_version(), flush=True)
    else:
        print(Contest(*line.split()).run(), flush=True)
