"""FRUITS on a source, or on a file of embeddings."""

import json
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from facewright.attributes.config import AttributesConfig
from facewright.config import Config
from facewright.data.sheet_headers import PATH_NAMES
from facewright.data.sheets import read_sheet
from facewright.data.tables import read_table
from facewright.evaluation.config import EvaluateConfig, Pooling
from facewright.evaluation.result import RESULT, Result
from facewright.ingest.config import IngestConfig
from facewright.jobs.labels import read_labels
from facewright.jobs.vectors import open_vectors, unit_rows
from facewright.sources.locations import Location, locate
from facewright.testsets.labelled import read_set, score_set

if TYPE_CHECKING:
    from facewright.data.faceset import FaceSet
    from facewright.evaluation.latency import Latency
    from facewright.models.packs import Pack

LATENCY = "latency.json"
_SHEETS = (".csv", ".tsv", ".parquet", ".pq", ".xlsx", ".xlsm", ".xls", ".ods")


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
        always: dict[str, Any] = {"fnmr_at_fmr": {}, "fairness": {}, "latency": None}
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


def fruits_of_source(
    source: Location,
    pack: "Pack",
    settings: FruitsSettings | None = None,
    workers: int | None = None,
    trained_on: "FaceSet | Location | None" = None,
) -> Fruits:
    """Score and time a pack on the labelled photos of a source, and look for `trained_on` there."""
    # Scoring embeddings needs neither OpenCV nor ONNX Runtime.
    from facewright.evaluation.latency import measure_latency
    from facewright.ingest.embeddings import shared_recogniser
    from facewright.jobs.overlap import training_sample
    from facewright.testsets.listed import list_labelled
    from facewright.testsets.prepared import prepare
    from facewright.testsets.remaining import count_remaining
    from facewright.testsets.scoring import score_prepared

    source, settings = locate(source, Path()), settings or FruitsSettings()
    config, model = settings.evaluate, pack.recogniser
    shared_recogniser(model.absolute(), pack.recogniser_fingerprint)  # fails early
    listed = list_labelled(source, settings.attributes, settings.ingest)
    with (
        training_sample(trained_on, pack, workers) as training,
        tempfile.TemporaryDirectory() as scratch,
    ):
        prepared = prepare("test", listed, pack, Path(scratch, "prepared"), workers)
        result = score_prepared(prepared, model, Pooling(), config, workers)
        result = result.with_overlap(count_remaining(training, prepared.people, model, workers))
        crops = prepared.faces.crops(np.arange(min(len(prepared.faces), config.latency_images)))
    result.about.update(models=Path(pack.name).name)
    return Fruits(result, measure_latency(pack, model, crops, config) if len(crops) else None)


def _vector_inputs(labels: Path, rows: int, embeddings: Path) -> pa.Table:
    """Give an input for each row, and after them one for each photo that `embed` dropped.

    A row's path is the one in the table of labels, or else its number.
    """
    names = read_labels(labels, rows, embeddings).dictionary_decode()
    paths = pa.array(np.arange(rows)).cast(pa.string())
    if labels.suffix.lower() in _SHEETS:
        sheet = read_sheet(labels)
        if (column := sheet.find(*PATH_NAMES)) and len(sheet.table) == rows:
            paths = sheet.table[column].fill_null("")
    inputs = pa.table({"path": paths, "label": names, "reason": pa.nulls(rows, pa.string())})
    dropped = labels.with_name("dropped.parquet")
    if labels.name == "faces.parquet" and dropped.exists():
        return pa.concat_tables([inputs, read_table(dropped, "dropped inputs", 1)[0]])
    return inputs


def fruits_of_vectors(
    embeddings: str | Path, labels: str | Path, settings: FruitsSettings | None = None
) -> Fruits:
    """Score the rows of a .npy file. A row of zeros is a photo in which no face was found."""
    embeddings, labels, settings = Path(embeddings), Path(labels), settings or FruitsSettings()
    vectors = open_vectors(embeddings)
    inputs = _vector_inputs(labels, len(vectors), embeddings)
    tested = read_set(labels, inputs, settings.attributes)
    with tempfile.TemporaryDirectory() as scratch:
        unit = unit_rows(vectors, tested.rows[tested.rows < len(vectors)], Path(scratch, "unit"))
        if dropped := len(tested.rows) - len(unit):
            unit = np.pad(unit, [(0, dropped), (0, 0)])
        result = score_set(tested, unit, settings.evaluate, None)
    reasons = Counter(inputs["reason"].take(tested.rows).drop_null().to_pylist())
    result.figures.update({f"failures/{why}": count for why, count in sorted(reasons.items())})
    return Fruits(result.with_overlap({}), None)
