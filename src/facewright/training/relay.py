"""Gives every rank the first rank's store, also where the name means another place on its node."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch.distributed as dist

from facewright.errors import UserError
from facewright.training.ranks import Ranks
from facewright.training.store import Store

_PROBE = "probe"


class Relay:
    """A store that a rank uses directly if it sees what the first writes, else through the first.

    Every rank makes one, and uses it only inside `open`.
    """

    def __init__(self, store: Store, ranks: Ranks) -> None:
        self._store, self._ranks = store, ranks
        token = ranks.of_first(uuid.uuid4().bytes)
        with ranks.together():
            if ranks.first:
                store.write(_PROBE, token)
        with ranks.together():
            self._direct = store.read(_PROBE) == token
        self._cut_off = [rank for rank, sees in enumerate(ranks.collect(self._direct)) if not sees]
        with ranks.together():
            if ranks.first:
                store.delete(_PROBE)

    def __str__(self) -> str:
        return str(self._store)

    def _send(self, message: object, rank: int) -> None:
        dist.send_object_list([message], rank, self._ranks.hosts)

    def _receive(self, rank: int) -> Any:
        message = [None]
        dist.recv_object_list(message, rank, self._ranks.hosts)
        return message[0]

    def _serve(self, rank: int) -> None:
        while request := self._receive(rank):
            method, arguments = request
            try:
                answer = getattr(self._store, method)(*arguments)
            except UserError as error:
                answer = error
            self._send(answer, rank)

    def _call(self, method: str, *arguments: object) -> Any:
        if self._direct:
            return getattr(self._store, method)(*arguments)
        self._send((method, arguments), 0)
        if isinstance(answer := self._receive(0), UserError):
            raise answer
        return answer

    @contextmanager
    def open(self) -> Iterator[None]:
        """Let every rank use the store, and wait for all of them, as `Ranks.together` does."""
        with self._ranks.together():
            if self._ranks.first:
                for rank in self._cut_off:
                    self._serve(rank)
            try:
                yield
            finally:
                if not self._direct:
                    self._send(None, 0)

    def read(self, name: str) -> bytes | None:
        data: bytes | None = self._call("read", name)
        return data

    def write(self, name: str, data: bytes) -> None:
        self._call("write", name, data)

    def delete(self, name: str) -> None:
        self._call("delete", name)
