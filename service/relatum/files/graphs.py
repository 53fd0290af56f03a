"""Responses as scene graphs: Graphviz DOT, and node-link JSON for networkx."""

from collections.abc import Iterable
from typing import Any, TextIO

from relatum.contract import Response
from relatum.files.text import printable


def node_link(response: Response) -> dict[str, Any]:
    """What `networkx.node_link_graph` loads. A node's key is the object's index."""
    entities = [end for found in response.triplets for end in (found.subject, found.object)]
    entities += [state.subject for state in response.attributes or []]
    nodes: dict[int, dict[str, Any]] = {
        item.index: {"id": item.index, "label": item.label, "box": item.box, "object_id": item.id}
        for item in sorted(entities, key=lambda item: item.index)
    }
    for state in response.attributes or []:
        nodes[state.subject.index].setdefault("attributes", {})[state.attribute] = state.score
    return {
        "directed": True,
        "multigraph": True,
        "graph": response.model_dump(include={"id", "model", "image_size"}),
        "nodes": list(nodes.values()),
        "edges": [
            {
                "source": found.subject.index,
                "target": found.object.index,
                "key": found.predicate,
                "predicate": found.predicate,
                "score": found.score,
            }
            for found in response.triplets
        ],
    }


def write_dot(responses: Iterable[Response], file: TextIO) -> None:
    """One `digraph` for each response."""
    for response in responses:
        graph = node_link(response)
        name = "scene" if response.id is None else str(response.id)
        print(f"digraph {_quoted(name)} {{\n  node [shape=box, style=rounded];", file=file)
        for node in graph["nodes"]:
            label = ", ".join([node["label"] or f"#{node['id']}", *node.get("attributes", ())])
            print(f"  {node['id']} [label={_quoted(label)}];", file=file)
        for edge in graph["edges"]:
            label = f"{edge['predicate']} {edge['score']:.2f}"
            print(f"  {edge['source']} -> {edge['target']} [label={_quoted(label)}];", file=file)
        print("}", file=file)


def _quoted(text: str) -> str:
    escaped = printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'
