"""Time and memory of a training step beside InsightFace's arcface_torch, and scaling over ranks.

    python benchmarks/training_speed.py insightface/recognition/arcface_torch

Every figure comes from fresh processes of one thread each, with the same imports, on batches in
memory: the quickest of a few steps after a warm-up, and the peak memory of the whole process (of
the GPU, with `--device cuda`). Both sides use CosFace, a sample rate of 0.1 and 512 dimensions.

`arcface_torch` is the step of its train_v2.py with mixed precision on. On a CPU its `.cuda()` calls
do nothing and its autocast means bf16. `tuned` adds what it takes edits to that script to get: a
half-precision head, fused SGD, channels-last, and the heap settings of our training loop. At 2
million classes arcface_torch needs 19 GB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from facewright.training.batches import Batch
from facewright.training.centres import random_centres
from facewright.training.config import RunConfig, TrainConfig
from facewright.training.heap import reusing_memory
from facewright.training.loop import peak_memory
from facewright.training.ranks import Ranks, join
from facewright.training.recipes import Recipe, from_scratch
from facewright.training.recogniser import recogniser_trainee
from facewright.training.step import take_step

DIM, SAMPLE_RATE, MARGIN, RATE = 512, 0.1, 0.4, 0.01
PEERS = ["arcface_torch", "tuned"]
Step = Callable[[Tensor, np.ndarray], object]


class Case(NamedTuple):
    who: str
    depth: int
    """Of the IResNet, or 0 for the head alone."""
    classes: int
    faces: int
    """On each rank."""
    ranks: int = 1


class Figures(NamedTuple):
    seconds: float
    gigabytes: float
    megabytes_sent: float


class NoBackbone(nn.Module):
    """Random embeddings that take a gradient."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(DIM))

    def forward(self, images: Tensor) -> Tensor:
        return self.gain * torch.randn(len(images), DIM, device=images.device)


def our_step(case: Case, device: str, ranks: Ranks, half: bool = True) -> Step:
    config = TrainConfig(
        backbone=f"iresnet{case.depth or 50}",
        batch_size=case.faces * case.ranks,
        learning_rate=RATE,
        arc_margin=0,
        cosine_margin=MARGIN,
        sample_rate=SAMPLE_RATE,
        jitter=0,
        device=device,
        precision="bf16" if half else "fp32",
    )
    if case.depth:
        recipe = from_scratch(config)
    else:
        network = NoBackbone().to(device)
        optimiser = torch.optim.SGD(network.parameters(), RATE)
        recipe = Recipe(network, DIM, [optimiser], RATE, RATE, pretrained=False)
    classes = ranks.own(case.classes)
    centres = random_centres(classes, DIM, config)
    trainee = recogniser_trainee(recipe, centres, classes, np.arange(case.classes), config, ranks)

    def step(images: Tensor, labels: np.ndarray) -> None:
        images = images.contiguous(memory_format=torch.channels_last)
        batch = Batch(labels[ranks.own(len(labels))], images, labels)
        if take_step(trainee, [batch], config, ranks) is None:
            raise RuntimeError("the step was skipped, so its time means nothing")

    return step


def peer_step(case: Case, device: str, checkout: Path, half: bool) -> Step:
    warnings.simplefilter("ignore", FutureWarning)
    if device == "cpu":
        Tensor.cuda = lambda tensor: tensor
        torch.cuda.amp.autocast = lambda enabled: torch.autocast("cpu", enabled=enabled)
    sys.path.insert(0, str(checkout))
    from backbones import get_model
    from losses import CombinedMarginLoss
    from partial_fc_v2 import PartialFC_V2
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

    tuned = case.who == "tuned"
    layout = torch.channels_last if tuned else torch.contiguous_format
    network = get_model(f"r{case.depth}", fp16=half) if case.depth else NoBackbone()
    network.to(device, memory_format=layout)
    if case.ranks > 1:
        network = nn.parallel.DistributedDataParallel(network, broadcast_buffers=False)
        network.register_comm_hook(None, fp16_compress_hook)
    margin = CombinedMarginLoss(64, 1.0, 0.0, MARGIN)
    head = PartialFC_V2(margin, DIM, case.classes, SAMPLE_RATE, fp16=tuned and half).to(device)
    groups = [{"params": part.parameters()} for part in (network, head)]
    optimiser = torch.optim.SGD(groups, RATE, 0.9, weight_decay=5e-4, fused=tuned or None)
    scaler = torch.amp.GradScaler(device, init_scale=2**10, enabled=device == "cuda")

    def step(images: Tensor, labels: np.ndarray) -> None:
        own = torch.from_numpy(labels).chunk(case.ranks)[dist.get_rank()].to(device)
        loss = head(network(images.contiguous(memory_format=layout)), own)
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(network.parameters(), 5)
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()
        loss.item()

    return step


def bytes_written() -> int:
    """Count what this process has written, which during a step is gloo's sockets alone."""
    return int(Path("/proc/self/io").read_text().split("wchar:")[1].split()[0])


def work(case: Case, rank: int, meeting: str, options: argparse.Namespace) -> Figures:
    device, gpu = options.device, options.device == "cuda"
    torch.backends.cudnn.benchmark = True
    dist.init_process_group("nccl" if gpu else "gloo", meeting, rank=rank, world_size=case.ranks)
    clock = time.process_time if options.cpu_time else time.perf_counter
    random, side = np.random.default_rng(0), 112 if case.depth else 1
    heap = nullcontext() if case.who == "arcface_torch" else reusing_memory()
    with join(device) as ranks, heap:
        if case.who == "facewright":
            step = our_step(case, device, ranks, not options.fp32)
        else:
            step = peer_step(case, device, options.checkout, not options.fp32)
        seconds, sent = [], []
        for _ in range(30 if gpu else 1 + options.steps):
            images = torch.randn(case.faces, 3, side, side, device=device)
            labels = random.integers(case.classes, size=case.faces * case.ranks)
            torch.get_device_module(device).synchronize()
            started, written = clock(), bytes_written()
            step(images, labels)
            torch.get_device_module(device).synchronize()
            seconds.append(clock() - started)
            sent.append(bytes_written() - written)
    dist.destroy_process_group()
    return Figures(min(seconds[1:]), peak_memory(RunConfig(device=device)), sent[-1] / 1e6)


def measure(case: Case) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        workers = [
            subprocess.Popen(
                [sys.executable, *sys.argv, "--worker", json.dumps([case, rank, folder])],
                env=os.environ
                | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "LOCAL_RANK": str(rank)},
                stdout=subprocess.PIPE,
            )
            for rank in range(case.ranks)
        ]
        outputs = [worker.communicate()[0] for worker in workers]
    if any(worker.returncode for worker in workers):
        sys.exit(f"{case} failed. If it was killed, it ran out of memory: lower --classes.")
    return Figures(*json.loads(outputs[0].splitlines()[-1]))


def compare(title: str, ours: Case, peers: list[str]) -> None:
    base = measure(ours)
    print(f"{title}, {ours.classes:,} classes, {ours.faces} faces")
    print(f"  {ours.who:14} {base.seconds:7.3f} s {base.gigabytes:6.2f} GB", flush=True)
    for who in peers:
        peer = measure(ours._replace(who=who))
        print(
            f"  {who:14} {peer.seconds:7.3f} s {peer.gigabytes:6.2f} GB   facewright is "
            f"{peer.seconds / base.seconds:.1f} times as fast, in "
            f"{base.gigabytes / peer.gigabytes:.2f} of the memory",
            flush=True,
        )


def scaling(case: Case) -> None:
    one, two = measure(case), measure(case._replace(ranks=2))
    print(
        f"  {case.who:14} {case.faces / one.seconds:.1f} faces/s on one rank, "
        f"{2 * case.faces / two.seconds:.1f} on two: {one.seconds / two.seconds:.0%} efficient; "
        f"{two.megabytes_sent:.2f} MB sent by a rank in a step (counted on gloo only)",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path, help="the arcface_torch folder")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parts = ["head", "step", "scaling"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--classes", nargs="+", type=int, default=[500_000, 2_000_000])
    parser.add_argument("--steps", type=int, default=2, help="timed steps on a CPU")
    parser.add_argument("--fp32", action="store_true", help="for a CPU without bf16")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    parser.add_argument("--worker", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        case, rank, folder = options.worker
        print(json.dumps(work(Case(*case), rank, f"file://{folder}/meeting", options)))
        return
    if not (options.checkout / "partial_fc_v2.py").exists():
        parser.error(f"{options.checkout} has no partial_fc_v2.py")
    faces = 128 if options.device == "cuda" else 32
    if "head" in options.parts:
        for classes in options.classes:
            compare("Head", Case("facewright", 0, classes, 128), options.peers)
    if "step" in options.parts:
        case = Case("facewright", 50, max(options.classes), faces)
        compare("Whole step of IResNet-50", case, options.peers)
    if "scaling" in options.parts and (options.device == "cpu" or torch.cuda.device_count() > 1):
        print(f"Scaling of IResNet-50, 100,000 classes, {faces} faces on each rank")
        for who in ["facewright", *options.peers[:1]]:
            scaling(Case(who, 50, 100_000, faces))


if __name__ == "__main__":
    main()
