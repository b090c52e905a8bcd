import numpy as np
import pyarrow as pa

from facewright.cleaning.choices import Choices
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.ledger import count_fates, ledger_of_inputs
from facewright.cleaning.review import Review
from facewright.reports.gallery import closest_calls
from facewright.reports.meanings import MEANINGS

LABELS = np.array([7, 7, 7, 7, 8, 8, 8, 9, 9])
INPUTS = pa.table(
    {
        "path": ["unreadable", *(f"{row}.jpg" for row in range(9))],
        "label": ["p7", *(f"p{label}" for label in LABELS)],
        "face_id": np.arange(99, 109),
        "identity_id": [7, *LABELS],
        "reason": ["not_an_image"] + [None] * 9,
        "match_score": [None, None, 0.75] + [None] * 7,
        "match_threshold": [None, None, 0.5] + [None] * 7,
    }
)


def decided():
    decisions = Decisions.undecided(LABELS, 2)
    scores = np.array([0.7, 0.8, 0.9, 0.6, 0.9, 0.8, 0.7], np.float32)
    decisions.record(np.arange(7), Reason.KEPT, scores, 0.5, LABELS[:7])
    decisions.record(np.array([3]), Reason.MOVED, 0.99, 0.95, 8)
    decisions.record(np.array([6]), Reason.DUPLICATE, 0.1, 0.2, 105)
    decisions.record(np.array([7, 8]), Reason.MERGED, 0.97, 0.9, 7)
    return decisions


def test_each_call_stands_beside_what_it_was_compared_with():
    calls = {name: of.closest for name, of in closest_calls(INPUTS, decided()).items()}
    (moved,), (copy,), (merged,) = calls["moved"], calls["duplicate"], calls["merged"]
    assert (moved.path, moved.other, moved.other_faces, moved.own_faces) == (
        "3.jpg",
        "p8",
        [4, 5],
        [2],
    )
    assert (copy.other, copy.other_faces) == ("5.jpg", [5])
    assert (merged.path, merged.size, merged.faces, merged.other_faces) == (None, 2, [7, 8], [2, 1])


def test_a_replaced_face_is_explained_in_the_gallery_and_the_ledger():
    (call,) = closest_calls(INPUTS, decided())["replaced"].closest
    assert (call.path, call.score, call.threshold, call.other_faces) == ("1.jpg", 0.75, 0.5, [2, 0])
    ledger = ledger_of_inputs(INPUTS, decided(), Review.of(Choices.none(), INPUTS))
    assert ledger.to_pylist()[1]["match_score"] == 0.75
    assert count_fates(ledger)["replaced_faces"] == 1


def test_every_reason_has_words():
    assert {reason.name.lower() for reason in Reason} <= MEANINGS.keys()
