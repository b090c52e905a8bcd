"""Give each face its labels from the sheets, and measure its pose."""

from facewright.attributes.attach import attach_attributes
from facewright.attributes.table import (
    read_pinned_labels,
    write_attributes,
    write_conflicts,
    write_unmatched,
)
from facewright.files import atomic
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    labels = read_pinned_labels(stage.dep("labels"))
    attached = attach_attributes(stage.dep("faces") / "manifest.parquet", labels)
    with atomic(stage.out("attributes")) as folder:
        write_attributes(folder, attached.attributes, len(attached.attributes), attached.per_person)
        write_unmatched(folder, attached.unmatched)
        write_conflicts(folder, attached.conflicts)
    stage.record(
        {
            "attributes": attached.attributes.num_columns,
            "rows": len(labels),
            "unmatched_rows": len(attached.unmatched),
            "conflicting_values": len(attached.conflicts),
        }
    )
