"""The options that say which layout an input has, and which of its columns give items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from orebody._support.arguments import whole_number
from orebody.errors import UsageError

BasketLayout = Literal["lines", "id-lines", "one-hot", "quantities", "categorical"]
Names = str | Sequence[str] | None


@dataclass(frozen=True)
class BasketRequest:
    """The keywords of `read_baskets` that also apply to a frame."""

    layout: BasketLayout | None = None
    basket: Names = None
    item: str | None = None
    item_sep: str | None = None
    columns: Names = None
    bins: int | None = None
    where: str | None = None

    def __post_init__(self) -> None:
        layouts, layout = get_args(BasketLayout), self.layout
        if layout is not None and layout not in layouts:
            raise UsageError(f"The layout is one of {', '.join(layouts)}, not {layout!r}.")
        if layout and self.item:
            raise UsageError(f"With --layout {layout}, no one column holds the items (--item).")
        if self.item_sep is not None and not self.item:
            raise UsageError("--item-sep cuts the cells of --item. For whole lines, use --sep.")
        if self.bins is not None:
            whole_number(self.bins, "bins", least=2)

    def check_columns(self) -> None:
        """These checks wait for the layout that a format may imply."""
        if self.columns and not self.layout:
            raise UsageError("--columns picks the columns of a --layout, such as one-hot.")
        if self.bins and self.layout != "categorical":
            raise UsageError("--bins goes with --layout categorical.")

    @property
    def keys(self) -> list[str]:
        return [self.basket] if isinstance(self.basket, str) else list(self.basket or ())
