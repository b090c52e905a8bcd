"""Each reason in words, for the report and the gallery."""

MEANINGS = {
    "kept": "fits its label",
    "merged": "its label is the same person as another",
    "moved": "shows another known person",
    "kept_by_person": "a person said that it shows whom its label names",
    "relabelled_by_person": "a person gave it another label",
    "unverified": "kept, but its label has too few photos to check",
    "outlier": "too far from its label",
    "no_cluster": "no three faces of its label agree",
    "ambiguous": "its label may be a larger label's person",
    "duplicate": "a copy of another photo",
    "overlap": "matches a person who is tested on",
    "capped": "its person has more faces than the cap",
    "corrupt": "its crop cannot be decoded, or its vector is zero or not finite",
    "dropped_by_person": "a person dropped it",
    "replaced": "another face in the photo matches the label, and was taken instead",
}
