"""FRUITS on a source, or on a file of embeddings."""

import json
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc

from facewright.arrays import Embeddings
from facewright.attributes.config import AttributesConfig
from facewright.config import Config
from facewright.evaluation.all_pairs import all_pairs
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.result import RESULT, Result
from facewright.ingest.config import IngestConfig
from facewright.jobs.fruits_data import LabelledSet, read_set, vector_inputs
from facewright.jobs.vectors import open_vectors, unit_rows
from facewright.sources.locations import Location, locate

if TYPE_CHECKING:
    from facewright.evaluation.latency import Latency
    from facewright.models.packs import Pack

LATENCY = "latency.json"


class FruitsSettings(Config):
    """What a FRUITS result depends on."""

    evaluate: EvaluateConfig = EvaluateConfig()
    attributes: AttributesConfig = AttributesConfig()
    ingest: IngestConfig = IngestConfig(choose="central")


@dataclass(frozen=True)
class Fruits:
    """Accuracy, which repeats exactly, and latency, which does not and needs photos."""

    result: Result
    latency: "Latency | None"

    def timed(self) -> Result:
        """Give the result with the latency among its figures."""
        if not self.latency:
            return self.result
        figures = {f"latency/{name}": ms for name, ms in self.latency.metrics().items()}
        about = self.result.about | {"cpu": self.latency.cpu}
        return replace(self.result, figures=self.result.figures | figures, about=about)

    def to_json(self) -> dict[str, Any]:
        """Give what `--json` prints."""
        always = {"fnmr_at_fmr": {}, "fairness": {}, "latency": None}
        return (
            always
            | self.timed().to_json()
            | {
                "latency_ms": self.latency and self.latency.median_ms,
                "track": self.latency and self.latency.track,
            }
        )

    def save(self, folder: Path) -> None:
        """Write the result, the latency and the charts."""
        from facewright.reports.charts import fruits_charts  # Matplotlib is slow to import

        self.result.save(folder / RESULT)
        if self.latency:
            (folder / LATENCY).write_text(json.dumps(self.latency.to_json(), indent=1) + "\n")
        name = self.result.about.get("models", "embeddings")
        for title, png in fruits_charts({name: self.timed()}).items():
            (folder / f"{title.lower().replace(' ', '-')}.png").write_bytes(png)


def score_set(
    tested: LabelledSet, embeddings: Embeddings, config: EvaluateConfig, masked: Embeddings | None
) -> Result:
    """Score embeddings that agree row for row with `tested`."""
    # One text, where an array would give every row the width of the longest.
    photos = "\0".join(tested.photos.to_pylist()).encode()
    result = all_pairs(
        embeddings, tested.identities, config, tested.subsets, photos=photos, masked=masked
    )
    return replace(result, figures=result.figures | tested.counts)


def fruits_of_source(
    source: Location,
    pack: "Pack",
    settings: FruitsSettings | None = None,
    workers: int | None = None,
) -> Fruits:
    """Score and time a pack on the labelled photos of a source."""
    # Scoring embeddings needs neither OpenCV nor ONNX Runtime.
    from facewright.evaluation.latency import measure_latency
    from facewright.evaluation.masked import embed_masked
    from facewright.ingest.embeddings import embed_faces, shared_recogniser
    from facewright.ingest.photos import ingest_photos
    from facewright.sources.listing import list_source

    source, settings = locate(source, Path()), settings or FruitsSettings()
    config, model = settings.evaluate, pack.recogniser
    dim = shared_recogniser(model.absolute(), pack.recogniser_fingerprint).dim
    listing = list_source(source)
    tested = read_set(source, listing, settings.attributes)
    listing = listing.take(tested.rows)
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "faces")
        faces = ingest_photos(source, listing, store, pack, settings.ingest, b"", workers)
        places = np.asarray(pc.index_in(faces.column("path"), listing["path"]), np.int64)
        embeddings, rows = np.zeros((len(listing), dim), np.float32), np.full(len(listing), -1)
        embeddings[places], rows[places] = embed_faces(faces, model, workers), faces.rows
        masked = None
        if config.synthetic_masks:
            masked = embed_masked(faces.store, rows, tested.identities, model, workers)
        crops = faces.store.crops(rows[embeddings.any(axis=1)][: config.latency_images])
    result = score_set(tested, embeddings, config, masked)
    result.figures.update({f"failures/{why}": count for why, count in faces.dropped().items()})
    result.about.update(models=Path(pack.name).name, recogniser=pack.recogniser_fingerprint)
    return Fruits(result, measure_latency(pack, model, crops, config) if len(crops) else None)


def fruits_of_vectors(
    embeddings: str | Path, labels: str | Path, settings: FruitsSettings | None = None
) -> Fruits:
    """Score the rows of a .npy file. A row of zeros is a photo in which no face was found."""
    embeddings, labels, settings = Path(embeddings), Path(labels), settings or FruitsSettings()
    vectors = open_vectors(embeddings)
    inputs = vector_inputs(labels, len(vectors), embeddings)
    tested = read_set(labels, inputs, settings.attributes)
    with tempfile.TemporaryDirectory() as scratch:
        unit = unit_rows(vectors, tested.rows[tested.rows < len(vectors)], Path(scratch, "unit"))
        if dropped := len(tested.rows) - len(unit):
            unit = np.pad(unit, [(0, dropped), (0, 0)])
        result = score_set(tested, unit, settings.evaluate, None)
    reasons = Counter(inputs["reason"].take(tested.rows).drop_null().to_pylist())
    result.figures.update({f"failures/{why}": count for why, count in sorted(reasons.items())})
    return Fruits(result, None)
