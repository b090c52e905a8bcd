"""The listing of a source: which photos it holds, under which labels, with what content."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from facewright.errors import UserError
from facewright.sources.archives import list_archives
from facewright.sources.config import MAIN
from facewright.sources.folder import list_folder
from facewright.sources.lists import list_listed
from facewright.sources.locations import Location, kind_of, unreadable_error
from facewright.sources.records import list_records

_LISTERS = {
    "folder": list_folder,
    "archive": list_archives,
    "list": list_listed,
    "recordio": list_records,
}


def list_source(location: Location, hash_cache: Path | None = None) -> pa.Table:
    """List a source of any kind, with a row per input, sorted by path.

    Only compressed tars keep their stored order. An entry with a `reason` is already known to be
    of no use. With `hash_cache`, files whose size and times are unchanged are not read again.
    """
    kind = kind_of(location)
    if kind == "s3":
        from facewright.sources.s3 import list_objects  # boto3 is slow to import

        listing = list_objects(str(location))
    else:
        try:
            listing = _LISTERS[kind](Path(location), hash_cache)
        except OSError as error:
            raise unreadable_error(location, error) from error
    if not listing["reason"].null_count:
        reasons = ", ".join(sorted(listing["reason"].unique().to_pylist())) or "empty"
        raise UserError(
            f"{location}: holds no photos that can be read ({reasons}). "
            "Check that it is complete, and that it is the source you meant."
        )
    return listing


def _named(listing: pa.Table, name: str) -> pa.Table:
    path, label = (pc.binary_join_element_wise(name, listing[x], ":") for x in ("path", "label"))
    label = pc.if_else(pc.equal(listing["label"], ""), "", label)
    named = {"path": path, "label": label, "source": pa.repeat(name, len(listing))}
    return pa.table({x: named.get(x, listing[x]) for x in listing.column_names}, listing.schema)


def list_sources(locations: Mapping[str, Location], cache_folder: Path | None) -> pa.Table:
    """List several sources as one. Paths and labels outside the main one start with `name:`."""
    parts = []
    for name, location in locations.items():
        listing = list_source(location, cache_folder / f"{name}.parquet" if cache_folder else None)
        parts.append(listing if name == MAIN else _named(listing, name))
    return pa.concat_tables(parts)
