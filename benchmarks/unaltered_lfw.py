"""Cleans LFW as it is, counts the people removed, and lists every photo that is flagged.

    python benchmarks/unaltered_lfw.py LFW_IMAGES --cache DIR --sheet flagged.png

A row of the sheet has two flagged faces. Each is followed by two others of its label, and then by
the face, or a face of the identity, that it was compared with.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from planted_noise import open_pool, pool_parser

from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Reason
from facewright.cleaning.duplicates import Photos, drop_final_copies


def main() -> None:
    parser = pool_parser(__doc__)
    parser.add_argument("--sheet", type=Path, help="a contact sheet to write")
    arguments = parser.parse_args()
    pool, _ = open_pool(arguments)
    faces, config = pool.faces.select(pool.originals), CleanConfig()
    embeddings, labels = pool.embeddings[pool.originals], pool.people[pool.originals]
    photos = Photos(np.arange(len(labels)), faces.crops)
    decisions, calibration = clean_embeddings(embeddings, labels, config, photos=photos)
    decisions = drop_final_copies(embeddings, photos, decisions, config, calibration.metrics())

    paths, reasons, strips = faces.column("path").to_pylist(), decisions.reason_names(), []
    flagged = np.flatnonzero(~np.isin(decisions.reasons, (Reason.KEPT, Reason.UNVERIFIED)))
    for row in sorted(flagged, key=lambda row: (decisions.reasons[row], paths[row])):
        other = decisions.compared_with[row]
        if decisions.reasons[row] != Reason.DUPLICATE:
            other = np.flatnonzero(labels == other)[-1]
        print(f"{reasons[row]}\t{paths[row]}\t{decisions.scores[row]:.3f}\t{paths[other]}")
        own = np.setdiff1d(np.flatnonzero(labels == labels[row]), row)
        strips.append(np.hstack(faces.crops(np.array([row, *np.resize(own, 2), other]))))
    if arguments.sheet:
        strips += [np.zeros_like(strips[0])] * (len(strips) % 2)
        rows = [np.hstack(pair) for pair in zip(strips[::2], strips[1::2], strict=True)]
        Image.fromarray(np.vstack(rows)).save(arguments.sheet)

    sizes = np.bincount(labels)
    gone = ~np.isin(np.arange(len(sizes)), decisions.identities[decisions.kept])
    print({reason: count for reason, count in decisions.counts().items() if count})
    for fewest in (5, 3):
        among = gone[sizes >= fewest]
        print(f"People with {fewest} or more photos: {among.sum()} of {len(among)} removed.")


if __name__ == "__main__":
    main()
