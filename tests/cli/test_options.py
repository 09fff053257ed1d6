"""What holds for the options of every command."""

import pytest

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
