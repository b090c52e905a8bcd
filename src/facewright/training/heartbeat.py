"""Ends a rank whose peers are gone, however long a healthy one may take over its own work."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import torch
import torch.distributed as dist

SILENCE_SECONDS = 40.0
"""A rank that sends no beat for this long is taken to be frozen or cut off."""
GRACE_SECONDS = 10.0
"""Time to finish, or to raise an error of one's own, after another rank has gone."""
_BEAT_SECONDS = 1.0


def _beat(group: dist.ProcessGroup, left: threading.Event) -> None:
    anyone_left = torch.zeros(1)
    # gloo raises when a peer's socket closes, and when a peer stays silent.
    with suppress(RuntimeError):
        while not anyone_left:
            anyone_left.fill_(left.wait(_BEAT_SECONDS))
            dist.all_reduce(anyone_left, group=group)
    if not left.wait(GRACE_SECONDS):
        print("Another rank has stopped or cannot be reached, so this one stops.", file=sys.stderr)
        # The main thread is inside a collective, where no exception can reach it.
        os._exit(1)


@contextmanager
def heartbeat() -> Iterator[None]:
    """End this process if another rank dies, freezes or leaves this block well before it does."""
    group = dist.new_group(backend="gloo", timeout=timedelta(seconds=SILENCE_SECONDS))
    left = threading.Event()
    thread = threading.Thread(target=_beat, args=(group, left), daemon=True)
    thread.start()
    try:
        yield
    finally:
        left.set()
        thread.join()
        dist.destroy_process_group(group)
