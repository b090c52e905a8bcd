"""Give each face its labels from the sheets, and measure its pose."""

from facewright.attributes.attach import attach_attributes
from facewright.attributes.table import (
    read_pinned_labels,
    write_attributes,
    write_conflicts,
    write_unmatched,
)
from facewright.data.faceset import FaceSet
from facewright.files import atomic
from facewright.tasks.stage import StageRun


def run(stage: StageRun) -> None:
    faces, labels = FaceSet.open(stage.dep("faces")), read_pinned_labels(stage.dep("labels"))
    attached = attach_attributes(faces.manifest, labels)
    with atomic(stage.out("attributes")) as folder:
        write_attributes(folder, attached.attributes, len(faces), attached.per_person)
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
