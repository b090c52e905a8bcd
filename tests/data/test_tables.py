import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from facewright.data import tables


@given(st.lists(st.tuples(st.text("abé", max_size=2), st.none() | st.text(max_size=3))))
def test_sorting_by_parts_matches_arrow(rows):
    schema = pa.schema({"key": pa.string(), "text": pa.string(), "row": pa.int64()})
    columns = [[row[0] for row in rows], [row[1] for row in rows], list(range(len(rows)))]
    table = pa.table(columns, schema=schema)
    usual, tables._ROWS_PER_CHUNK = tables._ROWS_PER_CHUNK, 3
    try:
        assert tables.sort_table(table, "key") == table.sort_by("key")
    finally:
        tables._ROWS_PER_CHUNK = usual
