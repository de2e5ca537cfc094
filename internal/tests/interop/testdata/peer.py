"""Contends with kazoo's recipes on command. The protocol is in ../doc.go."""

import os
import sys
import threading

from kazoo.client import KazooClient

client = KazooClient(sys.argv[1], timeout=60)
client.start(timeout=60)
held = {}
output = threading.Lock()

RECIPES = {
    "Lock": lambda path, name: client.Lock(path, name, extra_lock_patterns=["-lock-"]),
    "PlainLock": client.Lock,
    "Election": lambda path, name: client.Election(path, name).lock,
}


def acquire(name, recipe, path):
    held[name] = RECIPES[recipe](path, name)
    if not held[name].acquire():
        raise RuntimeError("not acquired")


VERBS = {
    "ping": lambda _: None,
    "acquire": acquire,
    "release": lambda name: held.pop(name).release(),
}


def run(call, verb, *args):
    answer = "ok"
    try:
        VERBS[verb](*args)
    except Exception as e:
        answer = f"error {e!r}"
    with output:
        print(call, answer, flush=True)


for line in sys.stdin:
    threading.Thread(target=run, args=line.split(), daemon=True).start()
client.stop()
os._exit(0)  # contenders may still be waiting
