"""Find and align the faces of a named test set, once for every model."""

from facewright.errors import UserError
from facewright.ingest.embeddings import embed_faces, save_embeddings
from facewright.tasks.named_sets import set_name
from facewright.tasks.stage import StageRun
from facewright.testsets.listed import list_set
from facewright.testsets.prepared import prepare
from facewright.workspace.findings import prefixed
from facewright.workspace.layout import PREPARED


def run(stage: StageRun) -> None:
    name, pack, out = set_name(stage), stage.pack(), stage.out(PREPARED)
    place = stage.test_set(name)
    listed = list_set(place.config, place.start, place.attributes, place.listing_cache)
    prepared = prepare(name, listed, pack, out, stage.workers)
    if place.content() != stage.param(f"pins.test_sets.{name}.content", str):
        raise UserError(f"The test set {name} changed during the run. Run again.")
    embeddings = embed_faces(prepared.people, pack.recogniser, stage.workers)
    save_embeddings(out, embeddings, pack.recogniser_fingerprint)
    counts = {"faces": len(listed.people), "people": int(listed.people.max()) + 1}
    stage.record(counts | prefixed("failures", prepared.faces.dropped()))
