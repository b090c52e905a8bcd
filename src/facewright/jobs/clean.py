"""Cleans a source, or a file of embeddings, in one round and with nobody held out."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import MIN_FACES, MIN_LABELS, CleanConfig
from facewright.cleaning.duplicates import Photos, deduplicate, drop_final_copies
from facewright.cleaning.ledger import ledger_of_inputs, write_ledger
from facewright.data.ids import identity_id
from facewright.destination import new_folder, refuse_inside, refuse_unfit
from facewright.errors import UserError
from facewright.export.config import Format
from facewright.files import write_text
from facewright.ingest.embeddings import embed_faces, shared_recogniser
from facewright.ingest.photos import ingest_photos
from facewright.ingest.unlabelled import without_labels
from facewright.jobs.cleaned import KEPT, Cleaned, findings_of
from facewright.jobs.config import CleanSettings
from facewright.jobs.kept import copy_kept, export_kept
from facewright.jobs.labels import read_labels
from facewright.jobs.vectors import open_vectors, unit_rows
from facewright.models.packs import find_pack
from facewright.reports.gallery import Gallery, closest_calls
from facewright.reports.summary import PRIVATE_REPORT
from facewright.sources.listing import list_source
from facewright.sources.locations import Location, is_address, kind_of, locate

# Ids break ties, so a random salt would change decisions. These ids guard no secret.
_SALT = b""


def _too_few_unlabelled(source: Location) -> UserError:
    return UserError(
        f"{source}: has no labels, and {MIN_LABELS} people with {MIN_FACES} or more photos "
        "each were not found in it. Give the folder that holds a folder for each person, or add "
        "photos."
    )


def _require_enough(
    place: Location, labels: pa.ChunkedArray | pa.Array, of: str, clustered: bool = False
) -> None:
    sizes = pc.value_counts(labels.filter(pc.not_equal(labels, ""))).field("counts").to_numpy()
    if (enough := (sizes >= MIN_FACES).sum()) < MIN_LABELS:
        if clustered:
            raise _too_few_unlabelled(place)
        raise UserError(
            f"{place}: {enough} of its {len(sizes):,} labels have {MIN_FACES} or more {of}, and "
            f"cleaning needs {MIN_LABELS} such labels to learn what the recogniser's scores "
            f"mean. Add people or {of}, and check that a label names a person, not a photo."
        )


def _checked_listing(source: Location, out: Path) -> pa.Table:
    listing = list_source(source)
    if kind_of(source) == "folder":
        # Its folders may be links to anywhere.
        folders = pc.replace_substring_regex(listing["file"], "[^/]*$", "").unique().to_pylist()
        refuse_inside(out, (Path(source, folder) for folder in folders))
    labels = listing["label"].filter(listing["reason"].is_null())
    if not without_labels(listing).any():
        _require_enough(source, labels, "photos")
    elif len(labels) < MIN_LABELS * MIN_FACES:
        raise _too_few_unlabelled(source)
    return listing


def _write_report(folder: Path, result: Cleaned, gallery: Gallery | None) -> None:
    from facewright.reports.page import render_cleaning  # Matplotlib is slow to import

    about = {
        "pack": result.pack and Path(result.pack.name).name,
        "licences": result.pack.licences if result.pack else (),
        "settings": result.settings,
    }
    page = render_cleaning(result.findings, about, result.summary(), gallery)
    write_text(folder / PRIVATE_REPORT, page)


def clean_source(
    source: Location,
    out: str | Path,
    models: str | None = None,
    *,
    layout: Format | None = None,
    settings: CleanSettings | None = None,
    workers: int | None = None,
) -> Cleaned:
    """Write the decisions, a report and `kept` into the new or empty folder `out`.

    `kept` holds copies of the kept photos or, with a `layout`, an export of their aligned crops.
    `models` names a pack, as `--models` does.
    """
    source, out, settings = locate(source, Path()), Path(out), settings or CleanSettings()
    kind_of(source)  # says so if there is none
    if not is_address(source) and Path(source).is_dir():
        refuse_inside(out, [Path(source)])
    refuse_unfit(out)
    pack = find_pack(models)
    shared_recogniser(pack.recogniser.absolute(), pack.recogniser_fingerprint)  # fails early
    listing = _checked_listing(source, out)
    with new_folder(out) as (folder, scratch):
        faces = ingest_photos(source, listing, scratch, pack, settings.ingest, _SALT, workers)
        clustered = bool(without_labels(listing).any())
        _require_enough(source, faces.column("label"), "photos with a face", clustered)
        embeddings = embed_faces(faces, pack.recogniser, workers)
        cast = clean_embeddings(
            embeddings, faces.identities, settings.clean, photos=Photos.of(faces)
        )
        decisions = deduplicate(faces, embeddings, cast.decisions, settings.deduplicate)
        ledger = ledger_of_inputs(faces.manifest, decisions)
        result = Cleaned(out, pack, settings.model_dump(mode="json"), findings_of(ledger, cast))
        if layout:
            export_kept(faces, ledger, folder / KEPT, layout, pack)
        else:
            ledger = copy_kept(source, listing, ledger, folder / KEPT)
        # Where the source had no labels, the manifest's are those of clusters.
        given = listing["label"].take(pc.index_in(ledger["path"], listing["path"]))
        write_ledger(folder, ledger.set_column(ledger.column_names.index("label"), "label", given))
        _write_report(folder, result, Gallery(closest_calls(faces, decisions), []))
    return result


def clean_vectors(
    embeddings: str | Path, labels: str | Path, out: str | Path, config: CleanConfig | None = None
) -> Cleaned:
    """Clean a .npy file's rows. Write the decisions and a report into the new folder `out`."""
    embeddings, labels, out = Path(embeddings), Path(labels), Path(out)
    config = config or CleanConfig()
    refuse_unfit(out)
    vectors = open_vectors(embeddings)
    names = read_labels(labels, len(vectors), embeddings)
    ids = pa.array([identity_id(_SALT, name) for name in names.dictionary.to_pylist()], pa.int64())
    given, identities = names.dictionary_decode(), ids.take(names.indices)
    _require_enough(labels, given, "rows")
    labelled = np.asarray(pc.not_equal(given, ""))
    with new_folder(out) as (folder, scratch):
        unit = unit_rows(vectors, np.flatnonzero(labelled), scratch)
        cast = clean_embeddings(unit, identities.to_numpy()[labelled], config)
        inputs = {
            "path": np.arange(len(vectors)),
            "label": given,
            # A duplicate is compared with a place among the labelled rows.
            "face_id": pa.array(np.cumsum(labelled) - 1, mask=~labelled),
            "identity_id": identities,
            "reason": pc.if_else(labelled, None, "no_label"),
        }
        decisions = drop_final_copies(unit, None, cast.decisions, config)
        ledger = ledger_of_inputs(pa.table(inputs), decisions)
        settings = {"clean": config.model_dump(mode="json", exclude={"copy_difference"})}
        result = Cleaned(out, None, settings, findings_of(ledger, cast))
        write_ledger(folder, ledger)
        _write_report(folder, result, None)
    return result
