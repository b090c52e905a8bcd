"""Extend the attributes with models, and compare the data before and after cleaning."""

from dataclasses import asdict

from facewright.attributes.config import AttributesConfig
from facewright.attributes.extend import extend_attributes
from facewright.attributes.retention import after_moves, group_retention
from facewright.attributes.statistics import attribute_statistics, identity_sizes
from facewright.attributes.table import read_attributes, read_per_person, write_attributes
from facewright.attributes.vocabulary import ATTRIBUTES, NO, YES
from facewright.files import atomic
from facewright.ingest.embeddings import load_embeddings
from facewright.reports.retention import retention_findings
from facewright.tasks.dataset import Dataset
from facewright.tasks.stage import StageRun
from facewright.workspace.findings import prefixed


def run(stage: StageRun) -> None:
    dataset, config = Dataset.open(stage), stage.param("attributes", AttributesConfig)
    people, kept = dataset.decisions.identities, dataset.decisions.kept
    per_person = read_per_person(stage.dep("attributes"))
    given = read_attributes(stage.dep("attributes"))
    supplied = after_moves(given, per_person, dataset.faces.identities, dataset.decisions)
    attributes, extensions = extend_attributes(
        dataset.faces.relabel(people),
        load_embeddings(stage.dep("teacher"))[0],
        supplied,
        kept,
        models={name: stage.resolve(path) for name, path in config.models.items()},
        config=config,
        workers=stage.workers,
    )
    with atomic(stage.out("described")) as folder:
        write_attributes(folder, attributes, len(people), per_person)

    sizes, metrics = identity_sizes(dataset.faces.identities, people[kept])
    statistics = attribute_statistics(attributes, people, kept, config.show)
    for name, found in statistics.items():
        if name in ATTRIBUTES:
            metrics[f"before/known/{name}"] = found.known_before
            metrics[f"after/known/{name}"] = found.known_after
    for name, extension in extensions.items():
        metrics |= prefixed(f"extended/{name}", extension.metrics)
    plotted = {
        name.capitalize().replace("_", " "): asdict(found.distribution) | {"unit": "faces"}
        for name, found in statistics.items()
        if found.distribution and (name in ATTRIBUTES or found.distribution.bins != [NO, YES])
    }
    retention = retention_findings(group_retention(attributes, dataset.decisions, config.show))
    stage.record(
        metrics | retention.metrics,
        **retention.details,
        attributes={name: asdict(found) for name, found in statistics.items()},
        extensions={name: extension.outcome for name, extension in extensions.items()},
        distributions={"Faces per person": asdict(sizes) | {"unit": "people"}, **plotted},
    )
