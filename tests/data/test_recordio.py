import io
import struct

from hypothesis import given
from hypothesis import strategies as st

from facewright.data import recordio
from facewright.data.recordio import Record, RecordWriter, parse_record, stored_records

MAGIC = bytes.fromhex("0a23d7ce")
PAYLOADS = st.lists(st.just(MAGIC) | st.binary(max_size=9), max_size=8).map(b"".join)


def write(folder, records):
    with RecordWriter(folder / "a.rec", folder / "a.idx") as writer:
        for record in records:
            writer.write(*record)
    return (folder / "a.rec").read_bytes()


def test_a_record_that_holds_the_magic_word_is_split_as_the_format_says(tmp_path):
    first = MAGIC + struct.pack("<IIfQQ", 1 << 29 | 28, 0, 3.0, 9, 0) + b"abcd"
    middle = MAGIC + struct.pack("<I", 2 << 29)
    last = MAGIC + struct.pack("<I", 3 << 29 | 1) + b"e\0\0\0"
    record = Record(9, (3.0,), b"abcd" + MAGIC + MAGIC + b"e")
    assert write(tmp_path, [record]) == first + middle + last
    assert parse_record(first + middle + last) == record
    assert parse_record(first + middle) is None


@given(st.lists(PAYLOADS, max_size=6), st.sampled_from([4, 20, 4096]))
def test_records_come_back_at_the_offsets_in_the_index(tmp_path_factory, payloads, block):
    folder = tmp_path_factory.mktemp("rec")
    records = [Record(key, (1.0, 2.0)[: key % 2 + 1], data) for key, data in enumerate(payloads)]
    usual, recordio._BLOCK_BYTES = recordio._BLOCK_BYTES, block
    try:
        found = list(stored_records(io.BytesIO(write(folder, records))))
    finally:
        recordio._BLOCK_BYTES = usual
    assert [parse_record(stored) for _, stored in found] == records
    index = "".join(f"{key}\t{offset}\n" for key, (offset, _) in enumerate(found))
    assert (folder / "a.idx").read_text() == index


def test_any_damaged_byte_costs_at_most_its_own_record(tmp_path):
    records = [Record(key, (1.0,), b"12345678") for key in range(3)]
    whole = write(tmp_path, records)
    size = len(whole) // 3
    for at in range(len(whole)):
        for flip in (0x04, 0x20, 0xFF):
            data = bytearray(whole)
            data[at] ^= flip
            stored = [part for _, part in stored_records(io.BytesIO(data))]
            assert b"".join(stored) == data
            others = [record for record in records if record.key != at // size]
            assert set(others) <= set(map(parse_record, stored))


def test_a_file_cut_anywhere_keeps_its_whole_records(tmp_path):
    records = [Record(key, (1.0,), b"12345678") for key in range(3)]
    whole = write(tmp_path, records)
    for end in range(len(whole)):
        complete, rest = divmod(end, len(whole) // 3)
        found = [parse_record(part) for _, part in stored_records(io.BytesIO(whole[:end]))]
        assert found == records[:complete] + [None] * bool(rest)
