"""A message names flags on the command line, and arguments in Python."""

import ast
import inspect
import pickle
import re
from pathlib import Path

import pytest

import orebody as ob
from orebody._spelling import option, spelled
from orebody.cli.app import run
from orebody.patterns.rules.request import RuleKeywords

PACKAGE = Path(ob.__file__).parent
BOTH = [
    ("Use --min-count 5 or --top.", "Use min_count=5 or top=."),
    (
        "Add --type 'a b=text' --skip-bad-rows.",
        'Add types={"a b": "text"}, skip_bad_rows=True.',
    ),
    (
        "Try --kind closed, --no-header or -k 2..20.",
        'Try kind="closed", header=False or k="2..20".',
    ),
    ("Give --columns or --layout to choose.", "Give columns= or layout= to choose."),
]


@pytest.mark.parametrize(("flags", "keywords"), BOTH)
def test_flags_become_keywords(flags, keywords, in_python):
    assert str(pickle.loads(pickle.dumps(ob.InputError(flags)))) == keywords


@pytest.mark.parametrize("text", ["or", "a (b)", "it's", 'say "x"', "-1", "--top", "a\\"])
def test_each_reader_sees_one_spelling_of_a_users_text(text, request):
    message = f"Add {option('missing', [text, 'x'])}."
    assert spelled(message).endswith(" --missing x.") and "[" not in spelled(message)
    request.getfixturevalue("in_python")
    assert ast.literal_eval(spelled(message).removeprefix("Add missing=")[:-1]) == [text, "x"]


def test_quoted_data_and_whole_commands_are_left_alone(in_python):
    message = "It holds '--top'.\n  a --top 5\nRun `orebody rules --top 5`, or zstd --long=31."
    assert spelled(message) == message


def test_one_refusal_and_one_warning_by_both_ways_in(tmp_path, capsys, in_python):
    (path := tmp_path / "baskets.csv").write_text("a,b\nA,c\na,b,c\n")
    assert run(["itemsets", str(path), "--min-count", "0"]) == 2
    assert run(["itemsets", str(path), "--min-count", "1"]) == 0
    said = capsys.readouterr().err
    assert "--min-count must be" in said and "use --ignore-case." in said and "=" not in said
    with pytest.raises(ob.UsageError, match=r"^min_count= must be"):
        ob.frequent_itemsets(ob.read_baskets(path), min_count=0)
    with pytest.warns(ob.OrebodyWarning, match=r"use ignore_case=True\.$"):
        ob.frequent_itemsets(ob.read_baskets(path), min_count=1)


def test_every_flag_that_a_message_names_is_an_argument_in_python(in_python):
    public = [getattr(ob, name) for name in ob.__all__ if not name.endswith(("Error", "Warning"))]
    methods = [f for each in public for _, f in inspect.getmembers(each, inspect.isfunction)]
    arguments = {
        name for call in [*public, *methods] for name in inspect.signature(call).parameters
    }
    arguments |= RuleKeywords.__annotations__.keys()
    commands_only = {"agg", "having", "with"}
    for path in PACKAGE.rglob("*.py"):
        if {"cli", "warm_ups", "_spelling", "kit", "install", "freeze", "templates"} & {
            path.parent.name,
            path.stem,
        }:
            continue
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                text = re.sub("`.*?`", "", str(node.value))
                for flag in re.findall(r"(?<![^\s(])--[a-z-]*[a-z](?![\w=-])", text):
                    keyword = re.search(r"(\w+)=", spelled(flag))
                    explained = re.search(rf"{flag}( \S+)? \((in Python, |\w+=)", text)
                    known = keyword[1] in arguments if keyword else flag[2:] in commands_only
                    assert known or explained, f"{flag} in {path}"
