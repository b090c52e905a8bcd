"""Checkpoints that are whole or absent, fit any number of ranks, and resume only their own run.

The first rank writes the replicated state, and each rank writes its rows of the sharded state in
pieces. A small index, written last, makes them the checkpoint. Two sets of names are used in turn,
so the previous checkpoint stays whole until then.
"""

import hashlib
import io
import time
import zlib
from typing import Any

import torch
from pydantic import BaseModel, ValidationError
from torch import nn
from torch.optim import Optimizer

from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.training.config import RunConfig
from facewright.training.ranks import Ranks
from facewright.training.relay import Relay
from facewright.training.step import Trainee
from facewright.training.store import Store
from facewright.training.tally import Tally

INDEX = "checkpoint.json"
_VERSION = 2
_PIECE_BYTES = 2**27
_TRAINING_PER_SAVING = 10
FREE_TO_CHANGE = {"checkpoint_seconds", "faces_per_pass", "device", "compile", "validations"}
_WAY_OUT = "Delete the folder to train from the start."


class _Piece(BaseModel):
    name: str
    crc: int
    start: int = 0
    stop: int = 0
    """The rows of the sharded tables that it holds. The replicated state has none."""


class _Index(BaseModel):
    fingerprint: str
    slot: int
    tally: Tally
    pieces: list[_Piece]
    """The replicated state comes first."""


def _fingerprint(faces: FaceSet, config: RunConfig) -> str:
    settings = config.model_dump_json(exclude=FREE_TO_CHANGE)
    digest = hashlib.sha256(f"{_VERSION} {settings}".encode())
    digest.update(faces.column("face_id").to_numpy().tobytes())
    digest.update(faces.identities.tobytes())
    return digest.hexdigest()


class Checkpoint:
    """The latest state of one run. Every rank makes one, and calls it in step with the others."""

    def __init__(
        self, store: Store, trainee: Trainee, faces: FaceSet, config: RunConfig, ranks: Ranks
    ) -> None:
        self._store, self._ranks, self._shard = Relay(store, ranks), ranks, trainee.shard
        self._parts: list[nn.Module | Optimizer] = [trainee.networks, *trainee.optimisers]
        self._fingerprint = _fingerprint(faces, config)
        self._seconds = config.checkpoint_seconds
        self._due = time.monotonic() + self._seconds
        self._index: _Index | None = None

    def _damaged(self, name: str) -> UserError:
        return UserError(f"{self._store}: this checkpoint's {name} is damaged or gone. {_WAY_OUT}")

    def _read(self, piece: _Piece) -> Any:
        data = self._store.read(piece.name)
        if data is None or zlib.crc32(data) != piece.crc:
            raise self._damaged(piece.name)
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)

    def _write(self, name: str, state: object, start: int = 0, stop: int = 0) -> _Piece:
        buffer = io.BytesIO()
        torch.save(state, buffer)
        self._store.write(name, data := buffer.getvalue())
        return _Piece(name=name, crc=zlib.crc32(data), start=start, stop=stop)

    def _load(self, text: bytes) -> None:
        try:
            self._index = index = _Index.model_validate_json(text)
        except ValidationError as error:
            raise self._damaged(INDEX) from error
        if index.fingerprint != self._fingerprint:
            raise UserError(
                f"{self._store}: this checkpoint is from a run with other faces, labels or "
                f"settings. {_WAY_OUT}"
            )
        for part, state in zip(self._parts, self._read(index.pieces[0]), strict=True):
            part.load_state_dict(state)
        if not self._shard:
            return
        own = self._shard.rows
        for piece in index.pieces[1:]:
            low, high = max(piece.start, own.start), min(piece.stop, own.stop)
            if low < high:
                for table, rows in zip(self._shard.tables, self._read(piece), strict=True):
                    wanted = rows[low - piece.start : high - piece.start]
                    table[low - own.start : high - own.start] = wanted

    def restore(self) -> Tally:
        """Load the saved state, if there is one, and say how far the run had come."""
        with self._store.open():
            if (text := self._store.read(INDEX)) is not None:
                self._load(text)
        return self._index.tally if self._index else Tally()

    def _write_pieces(self, slot: int) -> list[_Piece]:
        pieces = []
        if self._ranks.first:
            states = [part.state_dict() for part in self._parts]
            pieces.append(self._write(f"{slot}-networks.pt", states))
        if self._shard:
            tables, first = self._shard.tables, self._shard.rows.start
            size = max(_PIECE_BYTES // sum(table[0].nbytes for table in tables), 1)
            for start in range(0, len(tables[0]), size):
                # Saving a view would save the whole table.
                rows = [table[start : start + size].to("cpu", copy=True) for table in tables]
                low = first + start
                pieces.append(self._write(f"{slot}-rows-{low}.pt", rows, low, low + len(rows[0])))
        return pieces

    def save_if_due(self, tally: Tally) -> None:
        """Replace the checkpoint if its time has come on any rank."""
        started = time.monotonic()
        if not self._ranks.any(started >= self._due):
            return
        previous = self._index
        slot = 1 - previous.slot if previous else 0
        with self._store.open():
            own = self._write_pieces(slot)
        pieces = [piece for of_rank in self._ranks.collect(own) for piece in of_rank]
        self._index = _Index(fingerprint=self._fingerprint, slot=slot, tally=tally, pieces=pieces)
        with self._store.open():
            if self._ranks.first:
                self._store.write(INDEX, self._index.model_dump_json().encode())
        with self._store.open():
            for piece in previous.pieces[self._ranks.rank :: self._ranks.size] if previous else ():
                self._store.delete(piece.name)
        now = time.monotonic()
        if self._seconds:
            self._due = now + max(self._seconds, _TRAINING_PER_SAVING * (now - started))
