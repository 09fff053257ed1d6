"""How the commands read their options."""

import pytest

import orebody as ob
from orebody.cli import commands
from orebody.cli.app import run


def whole_options(command):
    arguments = commands.app[command].assemble_argument_collection()
    return [one.name for one in arguments if one.hint in (int, int | None)]


@pytest.mark.parametrize(
    ("command", "option"),
    [
        (command, option)
        for command in commands._COMMANDS
        if command != "boinc"
        for option in whole_options(command)
    ],
)
def test_a_fraction_is_not_rounded_to_a_whole_number(command, option, capsys):
    inputs = ["rules.parquet"] * (command in ("evaluate", "recommend", "score")) + ["shop.csv"]
    target = ["--target", "left"] * (command == "subgroups")
    assert run([command, *inputs, *target, option, "2.5"]) == 2
    assert "whole number" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typed", "number"), [("1e3", 1000), ("2.0", 2), ("0x10", 16), ("none", None)]
)
def test_a_whole_number_has_many_spellings(typed, number):
    bound = commands.app.parse_args(["query", "shop.csv", "--limit", typed])[1]
    assert bound.kwargs["limit"] == number


@pytest.mark.parametrize("column", ["new_mean", "NEW_MEAN"])
def test_evaluated_subgroups_come_highest_first_in_any_letter_case(column, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = ob.Table({"plan": [*"abc"] * 20, "spend": [9, 7, 0] * 20})
    table.write("rows.csv")
    ob.subgroups(table, "spend", max_size=1, prune=False).write("found.parquet")
    assert run(["evaluate", "found.parquet", "rows.csv", "--sort-by", column, "-o", "out.csv"]) == 0
    means = ob.read_table("out.csv")["new_mean"].to_pylist()
    assert means[0] == max(means) > means[-1]
