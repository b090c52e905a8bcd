"""An answer of `lineage` as one HTML page with a graph. It has no script, and loads nothing."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import networkx as nx

from facewright.reports.lineage import Journey, Origin
from facewright.reports.lineage_tables import how_reached, journey_tables, origin_tables
from facewright.reports.templating import page_environment

_WIDTH, _HEIGHT, _ACROSS, _DOWN = 204, 44, 222, 72


@dataclass(frozen=True)
class Node:
    id: str
    title: str
    note: str
    style: str
    after: list[str]


def _layers(graph: nx.DiGraph) -> dict[Any, tuple[float, int]]:
    """Place each node below its parents. An edge that skips rows gets a lane of its own in each."""
    rank = {x: at for at, layer in enumerate(nx.topological_generations(graph)) for x in layer}
    for start, end in list(graph.edges):
        lanes = [(start, end, at) for at in range(rank[start] + 1, rank[end])]
        graph.remove_edge(start, end)
        nx.add_path(graph, [start, *lanes, end])
        rank |= {lane: lane[2] for lane in lanes}
    places: dict[Any, tuple[float, int]] = {}
    for row in range(max(rank.values()) + 1):
        layer = [x for x in graph if rank[x] == row]
        layer.sort(key=lambda x: fmean([places[y][0] for y in graph.predecessors(x)] or [0]))
        widths = [16 if isinstance(x, tuple) else _ACROSS for x in layer]
        for at, node in enumerate(layer):
            places[node] = sum(widths[:at]) + (widths[at] - sum(widths)) / 2, row * _DOWN
    return places


def _drawing(nodes: list[Node]) -> dict[str, Any]:
    whole = nx.DiGraph()
    whole.add_nodes_from(node.id for node in nodes)
    whole.add_edges_from((parent, node.id) for node in nodes for parent in node.after)
    graph = nx.transitive_reduction(whole)
    places, edges = _layers(graph), []
    for start, end in graph.edges:
        (x1, y1), (x2, y2) = places[start], places[end]
        middle = (y1 + _HEIGHT + y2) / 2
        path = f"M{x1} {y1 + _HEIGHT}C{x1} {middle} {x2} {middle} {x2} {y2}"
        lane = isinstance(end, tuple)
        edges.append((path + f"v{_HEIGHT}" * lane, not lane))
    half = max(abs(x) for x, _ in places.values()) + _ACROSS / 2
    return {
        "nodes": [(node, *places[node.id]) for node in nodes],
        "edges": edges,
        "box": (_WIDTH, _HEIGHT),
        "half": half,
        "height": max(y for _, y in places.values()) + _HEIGHT + 4,
    }


def _origin_nodes(origin: Origin) -> Iterator[Node]:
    inputs = {f"{x.kind} {x.name}": x for x in origin.licences if x.kind == "source"}
    for key, source in inputs.items():
        style = "flagged" * (source.use == "non-commercial")
        yield Node(key, key, source.terms or "licence not declared", style, [])
    if origin.stages:
        pack = origin.rounds[0].teacher if origin.rounds else "the pack"
        yield Node("the pack", pack, "detector and recogniser", "", [])
    outside = {"preflight": list(inputs), "ingest": ["the pack"]}
    for name, earlier in origin.earlier.items():
        if name not in outside:
            yield Node(earlier.title, earlier.title, "from an earlier version", "product", [])
            outside[name] = [earlier.title]
    for stage in origin.stages:
        out = next((x for path, x in stage.outs.items() if path.startswith("out/")), "")
        style = "asked" if out == origin.hash else "product" * bool(stage.product)
        note = " ".join(filter(None, [stage.product, out[:8], stage.verdict]))
        yield Node(stage.name, stage.name, note, style, stage.after + outside.get(stage.name, []))


def _journey_nodes(journey: Journey) -> Iterator[Node]:
    yield Node("start", journey.title, "", "asked", [])
    for x in journey.reached:
        style = "product" if x.uses else "indirect"
        yield Node(
            x.hash, x.title, how_reached(x) or "through a model", style, x.after or ["start"]
        )


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for key, value in tree.items():
        nested = isinstance(value, Mapping)
        yield from _leaves(value, f"{prefix}{key}.") if nested else [(f"{prefix}{key}", value)]


def render_lineage(answer: Origin | Journey) -> str:
    details: dict[str, list[tuple[str, Any]]] = {}
    if isinstance(answer, Origin):
        nodes, tables = list(_origin_nodes(answer)), origin_tables(answer)
        settings = {key: x for stage in answer.stages for key, x in stage.settings.items()}
        details["Every setting that these stages read"] = list(_leaves(settings))
        for run, environment in answer.environments.items():
            details[f"The packages of run {run[:12]}"] = list(environment["packages"].items())
    else:
        nodes, tables = list(_journey_nodes(answer)), journey_tables(answer)
    templates = page_environment(Path(__file__).with_name("lineage_page_templates"))
    return templates.get_template("lineage.html").render(
        title=answer.title,
        private=isinstance(answer, Journey),
        flagged=[x for x in getattr(answer, "licences", []) if x.use == "non-commercial"],
        graph=_drawing(nodes),
        tables=tables,
        details=details,
    )
