"""One label sheet, judged on its own."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pyarrow as pa

from facewright.arrays import IntArray
from facewright.attributes.labels import Labels
from facewright.quality.columns import LabelTable, all_columns, measure_columns
from facewright.quality.config import ColumnStatistic, QualityConfig
from facewright.quality.gate import Outcome, run_gate
from facewright.quality.measures import Faults, Measure, Measures, counted, listed, repeats
from facewright.quality.people import People
from facewright.quality.streams import BATCH_ROWS, mask

_FROM_RAW = ("absent_columns", *get_args(ColumnStatistic))


def _codes(labels: Labels, column: str) -> IntArray:
    """Number a column's values. Each empty cell gets a number of its own."""
    codes = labels.table[column].combine_chunks().dictionary_encode().indices
    own = -1 - np.arange(len(codes))
    return np.where(mask(codes.is_valid()), np.asarray(codes.fill_null(0)), own)


def validate_sheet(labels: Labels, config: QualityConfig) -> Outcome:
    """Apply the raw gate's rules about columns, and the rules about sheets."""
    table, keys = labels.table, labels.table[labels.keyed_by]

    def locate(rows: IntArray) -> str:
        return listed("line", table["line"].take(rows).to_pylist())

    def read(name: str) -> list[pa.Array]:
        return [batch[name] for batch in table.select([name]).to_batches(BATCH_ROWS)]

    people = People.of(_codes(labels, "label")) if "label" in table.column_names else None
    columns = all_columns(config.columns)
    of_columns, _ = measure_columns(LabelTable(labels.attributes, read, locate, people), columns)
    repeated = repeats(_codes(labels, labels.keyed_by))
    twice = dict.fromkeys(keys.take(np.array(repeated.first, int)).to_pylist())
    measures: Measures = {
        "rows": Measure(len(table)),
        "checked_columns": Measure(sum(f"{name}.missing_share" in of_columns for name in columns)),
        "rows_without_key": counted(
            len(table), Faults().add(mask(keys.is_null()), 0).measure(locate)
        ),
        "repeated_keys": counted(
            len(table), replace(repeated.measure(locate), values=tuple(twice))
        ),
    }
    rules = config.sheet | {name: rule for name, rule in config.raw.items() if name in _FROM_RAW}
    return run_gate("sheet", measures | of_columns, rules, config.columns)
