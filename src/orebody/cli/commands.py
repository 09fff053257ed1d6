"""The subcommands. Each one's module loads only when it is called."""

from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from orebody._support.wording import listed
from orebody._version import __version__
from orebody.errors import UsageError

_COMMANDS = {
    "itemsets": "Find the sets of items that many baskets share.",
    "rules": "Find association rules between items.",
    "sequences": "Find the orders of events that many sequences share.",
    "evaluate": "Measure saved rules on other baskets.",
    "recommend": "Suggest items for baskets, from saved rules.",
    "score": "Test how well saved rules recommend, against best sellers.",
    "subgroups": "Find the conditions that go with an outcome, such as churn.",
    "kmeans": "Cluster points.",
    "query": "Filter, join, group and sort a table.",
    "describe": "Summarize a table's columns.",
    "status": "Show how far a checkpointed job has come.",
    "compile": "Compile every kernel now, so that no later run has to.",
    "boinc": "Set up a BOINC project, or cancel a job on one.",
}

app = App(
    name="orebody",
    help="Exact frequent itemsets, association rules, k-means and table queries, at any size.",
    version=f"orebody {__version__}",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for _order, (_name, _summary) in enumerate(_COMMANDS.items()):
    app.command(f"orebody.cli.{_name}:{_name}", name=_name, help=_summary, sort_key=_order)


def dispatch(arguments: Sequence[str]) -> None:
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        from orebody.files.urls import without_keys

        called = " ".join(["orebody", *(error.command_chain or ())])
        said = _explained(error)
        for word in arguments:  # The parser quotes an option's value with or without its name.
            for quoted in (word, word.partition("=")[2], word.removeprefix("-o")):
                said = said.replace(quoted, without_keys(quoted))
        raise UsageError(f"{said}\nSee `{called} --help`.") from None
    bound.apply_defaults()
    if running := bound.arguments.get("running"):
        from orebody.engines.memory import choose_allocator

        choose_allocator(running.memory)  # A command may load Arrow before its session starts.
    command(*bound.args, **bound.kwargs)


def _explained(error: CycloptsError) -> str:
    if not isinstance(error, UnusedCliTokensError):
        return str(error)
    return (
        f"No option takes {listed([repr(word) for word in error.unused_tokens or ()])}.\n"
        "Keep the inputs together, put quotes around a value with spaces, and repeat an option "
        "for each of its values."
    )
