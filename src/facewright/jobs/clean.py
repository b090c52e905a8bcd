"""Cleans a source, or a file of embeddings, in one round and with nobody held out."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import Embeddings, IntArray
from facewright.attributes.attach import attach_attributes, join_labels
from facewright.attributes.labels import pin_labels
from facewright.cleaning.cap import cap_identities
from facewright.cleaning.cast import CastRound, clean_embeddings
from facewright.cleaning.choices import Choices, read_choices
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.duplicates import Photos, drop_final_copies
from facewright.cleaning.group_photos import ingest_and_match
from facewright.cleaning.ledger import ledger_of_inputs, write_ledger
from facewright.cleaning.named_overlap import Protected, remove_tested
from facewright.cleaning.review import Review
from facewright.data.faceset import FaceSet
from facewright.data.ids import identity_id
from facewright.destination import new_folder, refuse_inside, refuse_unfit
from facewright.export.config import Format
from facewright.files import write_text
from facewright.ingest.embeddings import embed_faces, shared_recogniser
from facewright.ingest.unlabelled import without_labels
from facewright.jobs.checks import checked_listing, checked_review, require_clusters, require_people
from facewright.jobs.cleaned import KEPT, Cleaned, findings_of, retention_of
from facewright.jobs.config import CleanSettings
from facewright.jobs.kept import copy_kept, export_kept
from facewright.jobs.labels import read_labels
from facewright.jobs.overlap import list_test_sets, people_of
from facewright.jobs.vectors import open_vectors, unit_rows
from facewright.models.packs import find_pack
from facewright.reports.gallery import Gallery, closest_calls
from facewright.reports.review_pages import write_review
from facewright.reports.summary import PRIVATE_REPORT, REVIEW
from facewright.reports.tested_people import with_tested_people
from facewright.similarity.order import content_keys
from facewright.sources.locations import Location, is_address, kind_of, locate

# Ids break ties, so a random salt would change decisions. These ids guard no secret.
_SALT = b""
_NEXT_STEP = "Run facewright clean again, with --overrides choices.csv and a new --out."


def _read_tables(overrides: str | Path | None, settings: CleanSettings) -> tuple[Choices, pa.Table]:
    choices = read_choices(Path(overrides)) if overrides else Choices.none()
    return choices, pin_labels(list(map(Path, settings.attributes.sheets)), settings.attributes)


def _decide(
    embeddings: Embeddings,
    labels: IntArray,
    review: Review,
    settings: CleanSettings,
    photos: Photos | None = None,
    recogniser: str | None = None,
    tested: Protected | None = None,
) -> tuple[CastRound, Decisions]:
    """Give the round, and what is left of it without copies or test people, and under the cap."""
    overrides, final = review.overrides, settings.deduplicate
    cast = clean_embeddings(
        embeddings,
        labels,
        settings.clean,
        photos=photos,
        recogniser=recogniser,
        overrides=overrides,
    )
    overrides.apply(cast.decisions)  # again, for the chosen faces that were left unverified
    metrics = cast.calibration.metrics()
    decisions = drop_final_copies(embeddings, photos, cast.decisions, final, metrics)
    decisions = remove_tested(embeddings, decisions, tested, metrics, overrides)
    if final.max_faces:
        keys = photos.face_ids if photos else content_keys(embeddings)
        decisions = cap_identities(decisions, keys, final.max_faces)
    return cast, decisions


def _write_pages(
    folder: Path,
    result: Cleaned,
    inputs: pa.Table,
    decisions: Decisions,
    review: Review,
    crops: Callable[[IntArray], list[bytes]] | None = None,
    tested: Sequence[FaceSet] = (),
) -> None:
    from facewright.reports.page import render_cleaning  # Matplotlib is slow to import

    about = {
        "pack": result.pack and Path(result.pack.name).name,
        "licences": result.pack.licences if result.pack else (),
        "settings": result.settings,
    }
    gallery = Gallery(closest_calls(inputs, decisions), crops, [])
    gallery = with_tested_people(gallery, decisions, tested)
    page = render_cleaning(result.findings, about, result.summary(), gallery)
    write_text(folder / PRIVATE_REPORT, page)
    write_review(folder / REVIEW, gallery, review, inputs, _NEXT_STEP)


def clean_source(
    source: Location,
    out: str | Path,
    models: str | None = None,
    *,
    layout: Format | None = None,
    test_sets: Sequence[Location] = (),
    overrides: str | Path | None = None,
    settings: CleanSettings | None = None,
    workers: int | None = None,
) -> Cleaned:
    """Write the decisions, a report, a gallery and `kept` into the new or empty folder `out`.

    `kept` holds copies of the kept photos or, with a `layout`, an export of their aligned crops.
    `models` names a pack, as `--models` does, and `overrides` a file of a person's choices.
    The people of the `test_sets` (a .bin, IJB's folder, or a labelled source) are dropped.
    """
    source, out, settings = locate(source, Path()), Path(out), settings or CleanSettings()
    kind_of(source)  # says so if there is none
    if not is_address(source) and Path(source).is_dir():
        refuse_inside(out, [Path(source)])
    refuse_unfit(out)
    choices, sheets = _read_tables(overrides, settings)
    pack = find_pack(models)
    recogniser = pack.recogniser_fingerprint
    shared_recogniser(pack.recogniser.absolute(), recogniser)  # fails early
    with ExitStack() as stack:
        people = stack.enter_context(people_of(list_test_sets(test_sets), pack, workers))
        manifests = [of.manifest for of in people]
        listing = checked_listing(source, out, choices, recogniser, settings.clean, manifests)
        folder, scratch = stack.enter_context(new_folder(out))
        faces, embeddings = ingest_and_match(
            source, listing, scratch, pack, settings.ingest, _SALT, workers
        )
        if without_labels(listing).any():
            require_clusters(source, faces.column("label"))
        require_people(source, faces.column("label"), recogniser, settings.clean)
        review = checked_review(choices, faces.manifest, manifests)
        tested = Protected.of([(embed_faces(of, pack.recogniser, workers), of) for of in people])
        cast, decisions = _decide(
            embeddings, faces.identities, review, settings, Photos.of(faces), recogniser, tested
        )
        attached = attach_attributes(scratch / "manifest.parquet", sheets)
        ledger = ledger_of_inputs(faces.manifest, decisions, review)
        findings = findings_of(ledger, cast, decisions, review)
        findings |= retention_of(attached, faces.identities, decisions, settings.attributes)
        result = Cleaned(out, pack, settings.reported(), findings)
        if layout:
            export_kept(faces, ledger, folder / KEPT, layout, pack)
        else:
            ledger = copy_kept(source, listing, ledger, folder / KEPT)
        # Where the source had no labels, the manifest's are those of clusters.
        given = listing["label"].take(pc.index_in(ledger["path"], listing["path"]))
        write_ledger(folder, ledger.set_column(ledger.column_names.index("label"), "label", given))
        _write_pages(folder, result, faces.manifest, decisions, review, faces.encoded, people)
    return result


def _rows_as_inputs(names: pa.DictionaryArray) -> pa.Table:
    """Give the columns of a manifest. A row's number is its path."""
    ids = pa.array([identity_id(_SALT, name) for name in names.dictionary.to_pylist()], pa.int64())
    labelled = np.asarray(pc.not_equal(names.dictionary, "").take(names.indices))
    columns = {
        "path": np.arange(len(names)),
        "label": names.dictionary_decode(),
        # A duplicate is compared with a place among the labelled rows.
        "face_id": pa.array(np.cumsum(labelled) - 1, mask=~labelled),
        "identity_id": ids.take(names.indices),
        "reason": pc.if_else(labelled, None, "no_label"),
    }
    return pa.table(columns)


def clean_vectors(
    embeddings: str | Path,
    labels: str | Path,
    out: str | Path,
    *,
    overrides: str | Path | None = None,
    settings: CleanSettings | None = None,
) -> Cleaned:
    """Clean a .npy file's rows. Write the decisions, a report and a gallery into the new `out`."""
    embeddings, labels, out = Path(embeddings), Path(labels), Path(out)
    settings = settings or CleanSettings()
    refuse_unfit(out)
    choices, sheets = _read_tables(overrides, settings)
    vectors = open_vectors(embeddings)
    inputs = _rows_as_inputs(read_labels(labels, len(vectors), embeddings))
    require_people(labels, inputs["label"], None, settings.clean)
    review = checked_review(choices, inputs)
    labelled = np.asarray(inputs["reason"].is_null())
    identities = inputs["identity_id"].to_numpy()[labelled]
    with new_folder(out) as (folder, scratch):
        unit = unit_rows(vectors, np.flatnonzero(labelled), scratch)
        cast, decisions = _decide(unit, identities, review, settings)
        ledger = ledger_of_inputs(inputs, decisions, review)
        findings = findings_of(ledger, cast, decisions, review)
        write_ledger(folder, ledger)
        del ledger, cast
        if len(sheets):
            attached = join_labels(
                inputs.set_column(0, "path", inputs["path"].cast(pa.string())), sheets
            )
            findings |= retention_of(attached, identities, decisions, settings.attributes)
        result = Cleaned(out, None, settings.reported(photos=False), findings)
        _write_pages(folder, result, inputs, decisions, review)
    return result
