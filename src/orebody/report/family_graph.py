"""Draw each family of rules as a ring of its items, with arrows from antecedent to consequent."""

import math
import textwrap
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from orebody._support.wording import counted, printable
from orebody.report.page import cell, render

MOST_ITEMS = 6
_WIDTH, _HEIGHT = 380, 230
_RING_X, _RING_Y = 122, 76
_LINE_HEIGHT = 12

Point = tuple[float, float]
Rule = dict[str, Any]


class Node(NamedTuple):
    name: str
    x: float
    y: float
    label: list[tuple[float, str]]
    """Lines of text, each with its y."""


class Edge(NamedTuple):
    start: Point
    end: Point
    width: float
    leads: bool
    rule: str


class Graph(NamedTuple):
    family: int
    size: str
    caption: str
    nodes: list[Node]
    edges: list[Edge]


def rule_text(rule: Rule) -> str:
    return f"{cell(rule['antecedent']).text} → {cell(rule['consequent']).text}"


def draw_families(families: Sequence[Sequence[Rule]]) -> str:
    """Each family is its rules, best first, with items as they should be shown."""
    graphs = [_graph(rules) for rules in families]
    return render("families.html", graphs=graphs, width=_WIDTH, height=_HEIGHT)


def _graph(rules: Sequence[Rule]) -> Graph:
    items = list(
        dict.fromkeys(i for rule in rules for i in rule["antecedent"] + rule["consequent"])
    )
    shown = items[:MOST_ITEMS]
    nodes = {item: _node(str(item), place, len(shown)) for place, item in enumerate(shown)}
    edges: dict[tuple[Any, Any], Edge] = {}
    for rule in rules:
        for pair in product(rule["antecedent"], rule["consequent"]):
            if pair not in edges and pair[0] in nodes and pair[1] in nodes:
                edges[pair] = _edge(nodes[pair[0]], nodes[pair[1]], rule, leads=rule is rules[0])
    best = rules[0]
    caption = (
        f"Led at lift {best['lift']:.3g} and confidence {best['confidence']:.0%}, "
        f"in {counted(best['count'], 'basket')}"
    )
    # Later lines are drawn on top, so the best rule goes last.
    size = counted(best["family_size"], "rule")
    return Graph(best["family"], size, caption, list(nodes.values()), list(edges.values())[::-1])


def _node(name: str, place: int, places: int) -> Node:
    angle = 2 * math.pi * place / places + (math.pi if places == 2 else -math.pi / 2)
    x = round(_WIDTH / 2 + _RING_X * math.cos(angle), 1)
    y = round(_HEIGHT / 2 + _RING_Y * math.sin(angle), 1)
    name = printable(name)
    lines = textwrap.wrap(name, 19, max_lines=2, placeholder="…")
    top = y + 19 if y >= _HEIGHT / 2 else y - _LINE_HEIGHT * len(lines) + 1
    return Node(name, x, y, [(top + _LINE_HEIGHT * row, line) for row, line in enumerate(lines)])


def _edge(source: Node, target: Node, rule: Rule, leads: bool) -> Edge:
    length = math.dist((source.x, source.y), (target.x, target.y))
    dx, dy = (target.x - source.x) / length, (target.y - source.y) / length

    def beside(node: Node, along: float) -> Point:
        """Clear of the dot, and to one side, so that opposite arrows do not overlap."""
        return round(node.x + along * dx - 3 * dy, 1), round(node.y + along * dy + 3 * dx, 1)

    width = round(0.5 + 2 * rule["confidence"], 1)
    return Edge(beside(source, 9), beside(target, -13), width, leads, rule_text(rule))
