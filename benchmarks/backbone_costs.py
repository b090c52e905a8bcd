"""Lists each backbone's size, arithmetic, one-core latency and FRUITS track, as a Markdown table.

    python benchmarks/backbone_costs.py PHOTO [--backbones NAME...]

The weights are random, which changes no timing. PHOTO shows a face for the detector to find.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.latency import measure_latency
from facewright.models.align import align
from facewright.models.detect import load_detector
from facewright.models.packs import find_pack
from facewright.training.backbones import build_backbone
from facewright.training.batches import to_images
from facewright.training.export import export_recogniser
from facewright.training.presets import PRESETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--backbones", nargs="+", choices=PRESETS, default=list(PRESETS))
    parser.add_argument("--models", default="offline", help="the pack whose detector is timed")
    parser.add_argument("--images", type=int, default=10)
    arguments = parser.parse_args()
    pack, photo = find_pack(arguments.models), np.array(Image.open(arguments.photo).convert("RGB"))
    if not (face := load_detector(pack).main_face(photo)):
        parser.error(f"{arguments.photo} shows no face")
    crop = align(photo, face.landmarks)
    crops = np.stack([crop, crop[:, ::-1]])
    config = EvaluateConfig(latency_images=arguments.images)

    print("| Backbone | Weights, millions | GFLOPs | Embedding, ms | Whole image, ms | Track |")
    print("|---|---|---|---|---|---|")
    for name in arguments.backbones:
        network = build_backbone(name)
        network(to_images(crops))  # gives batch norm statistics, as deep networks need
        with tempfile.TemporaryDirectory() as folder:
            export_recogniser(network, to_images(crops), file := Path(folder, "model.onnx"))
            latency = measure_latency(pack, file, crops, config)
        millions = sum(weights.numel() for weights in network.parameters()) / 1e6
        print(
            f"| `{name}` | {millions:.1f} | {PRESETS[name].gflops} | "
            f"{latency.steps_ms['embedding']:.1f} | {latency.median_ms:.1f} | {latency.track} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
