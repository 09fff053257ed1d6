"""The options that make order lines into sequences, and that limit the time between events."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cyclopts import Group, Parameter

from orebody.cli.item_options import read_with_columns
from orebody.cli.options import BasketInput, Flag, Reading, Text, comma_separated
from orebody.errors import UsageError

if TYPE_CHECKING:
    from orebody.engines.protocol import Engine
    from orebody.patterns.baskets import Baskets
    from orebody.patterns.rules.result import Rules
    from orebody.patterns.sequences.collection import Sequences

SEQUENCES = Group("Sequences", sort_key=2.5)


@Parameter(name="*", group=SEQUENCES)
@dataclass(frozen=True, kw_only=True)
class SequenceInput:
    sequence: str | None = None
    """For order lines: the column, or columns joined by commas, that identify a sequence."""
    time: Text = None
    """A column or expression. The items that share a sequence and a time are one event. By
    default, each row is an event, in the order of the input."""

    def read(
        self, inputs: list[str], source: BasketInput, reading: Reading, engine: "Engine"
    ) -> "Sequences":
        from orebody.patterns.sequences.inputs import read_sequences

        shared: dict[str, Any] = {
            "item": source.item,
            "where": source.condition,
            "layout": source.layout,
        }
        if odd := [name for name, value in vars(source).items() if value and name not in shared]:
            raise UsageError(
                f"--{odd[0].replace('_', '-')} is for baskets, not sequences.\n"
                "Sequences come from --sequence, --time and --item."
            )
        shared |= {"sequence": comma_separated(self.sequence), "time": self.time}
        return read_sequences(inputs, **shared, **reading.keywords(), engine=engine)

    def read_for(
        self,
        rules: "Rules",
        inputs: list[str],
        source: BasketInput,
        reading: Reading,
        engine: "Engine",
        *columns: str | None,
    ) -> "Sequences | Baskets":
        """Whichever of the two these rules were mined from. See `read_with_columns`."""
        if rules._provenance.noun == "sequence":
            return self.read(inputs, source, reading, engine)
        if self.sequence or self.time:
            raise UsageError("These rules are about baskets.\nGive --basket, not --sequence.")
        return read_with_columns(inputs, source, reading, engine, *columns)


@Parameter(name="*", group=SEQUENCES)
@dataclass(frozen=True, kw_only=True)
class Timing:
    min_gap: Text = None
    """The least time between neighbouring events of a match: a number, or such as 30d or 2h."""
    max_gap: Text = None
    """The most time between them."""
    within: Text = None
    """The most time from the first event of a match to its last."""
    first_only: Flag = False
    """Keep only each item's first event in each sequence."""
