"""A user's text in a chart stays text."""

from xml.etree import ElementTree

import pytest

import orebody as ob


def drawn(path):
    return {element.text for element in ElementTree.parse(path).iter()}


@pytest.mark.parametrize("text", ["C:\\users", 'a\\" + 1 + \\"', "a\u2028b", "constructor"])
def test_a_title_is_never_read_as_code(text, tmp_path):
    clusters = ob.kmeans({text: [0, 1, 9], "y": [0, 1, 9]}, 2)
    ob.plot_clusters(clusters, tmp_path / "clusters.svg")
    ob.plot_rules(ob.association_rules([["tea", "jam"]]), tmp_path / "rules.svg", title=text)
    assert text in drawn(tmp_path / "clusters.svg") & drawn(tmp_path / "rules.svg")
    assert f"Cluster 0: {text} is " in (tmp_path / "clusters.svg").read_text("utf-8").replace(
        "&quot;", '"'
    )
