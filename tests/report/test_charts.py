"""A user's text in a chart stays text."""

import subprocess
import sys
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


def test_what_xml_cannot_hold_is_replaced(tmp_path):
    """In a process of its own, since the converter aborts on such a character."""
    program = (
        "import sys, orebody as ob\n"
        r"rules = ob.association_rules([['a\uffff', 'b']]);"
        r"ob.plot_rules(rules, sys.argv[1], title='c\x1b\udcff')"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "rules.svg"], check=True)
    assert {"a\ufffd → b", "c\ufffd\ufffd"} <= drawn(tmp_path / "rules.svg")


def test_another_kind_of_result_is_refused(tmp_path):
    rules = ob.association_rules([["tea", "jam"]])
    for draw in (ob.plot_clusters, ob.clusters_report, ob.subgroups_report):
        with pytest.raises(ob.UsageError, match="can be drawn here, not Rules"):
            draw(rules, tmp_path / "page.html")
