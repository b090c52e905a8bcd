import pytest

from facewright.sources.listing import list_source
from facewright.sources.reading import read_entries


@pytest.fixture
def photos():
    """Paths and contents. A source never decodes what it lists."""
    paths = [f"{person}/{shot}.jpg" for person in (1, 3, 7) for shot in ("a", "B é", "写真, 2")]
    return {path: path.encode() * 40 for path in paths}


@pytest.fixture
def expected(photos):
    return {path: (path.partition("/")[0], content) for path, content in photos.items()}


@pytest.fixture
def folder(photos, tmp_path):
    root = tmp_path / "far/away/photos"
    for path, content in photos.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content)
    return root


@pytest.fixture
def load():
    """Read a source two rows at a time, as each path's label and its content or reason."""

    def load(location, cache=None):
        listing = list_source(location, cache)
        found = {}
        for start in range(0, len(listing), 2):
            rows = listing.slice(start, 2)
            contents = read_entries({"main": location}, rows)
            for row, content in zip(rows.to_pylist(), contents, strict=True):
                assert (content is None) == bool(row["reason"])
                found[row["path"]] = (row["label"], row["reason"] or content)
        assert len(found) == len(listing)
        return found

    return load
