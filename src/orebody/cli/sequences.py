"""`orebody sequences`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from orebody.cli.item_options import MinedItems
from orebody.cli.options import (
    BasketInput,
    Inputs,
    PatternOptions,
    Reading,
    RuleOutput,
    Running,
    Texts,
    WholeOrNone,
)
from orebody.cli.sequence_options import SEQUENCES, SequenceInput, Timing
from orebody.cli.session import session

_WITH_SEQUENCES = Parameter(group=SEQUENCES)


@Parameter(name="*", group=Group("Patterns", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class SequenceMining(PatternOptions):
    max_patterns: WholeOrNone = None
    """Refuse to mine more patterns than this. By default, what this machine could store."""


def sequences(
    inputs: Inputs,
    /,
    *,
    mining: SequenceMining = SequenceMining(),
    keys: SequenceInput = SequenceInput(),
    item: Annotated[str | None, _WITH_SEQUENCES] = None,
    where: Annotated[Texts, _WITH_SEQUENCES] = (),
    layout: Annotated[Literal["lines", "id-lines"] | None, _WITH_SEQUENCES] = None,
    timing: Timing = Timing(),
    output: Annotated[
        RuleOutput, Parameter(help="A .csv, .tsv, .parquet, .jsonl or .xlsx file.")
    ] = None,
    items: MinedItems = MinedItems(),
    reading: Reading = Reading(),
    running: Running = Running(),
) -> None:
    """Find the orders of events that many sequences share.

    Args:
        item: For order lines: the column of items.
        where: Use only the rows that meet this SQL condition. May repeat.
        layout: A sequence a line, each item an event; or the same after an id.
    """
    with session(running, [*inputs, items.item_table], [output], where=where) as run:
        from orebody.patterns.sequences.api import frequent_sequences

        source = BasketInput(item=item, where=where, layout=layout)
        patterns = frequent_sequences(
            keys.read(inputs, source, reading, run.engine),
            **mining.keywords(),
            **vars(timing),
            item_table=items.read(inputs, source, reading, run.engine),
            by_category=items.by_category,
            engine=run.engine,
        )
        run.deliver(patterns, output, "pattern")
