"""The result of k-means: a table of centers, and a model to predict with."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from orebody._support.arrays import frozen, to_arrow
from orebody._support.wording import counted, listed
from orebody.clusters import labels
from orebody.clusters.array_input import ArrayInput, Columns
from orebody.clusters.blocks import Block
from orebody.clusters.flaws import LARGEST_VALUE
from orebody.clusters.inputs import Input, as_input
from orebody.clusters.kernels.arrays import Doubles
from orebody.clusters.lloyd import Fit
from orebody.clusters.model import Model
from orebody.clusters.scaling import Scaling
from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.errors import InputError, UsageError
from orebody.files.read.inputs import PathLike
from orebody.files.write.atomic import atomic_file
from orebody.tables.result import PlainResult, Result, Size

_FORMAT, _VERSION = "orebody-kmeans", 1


class Origin(NamedTuple):
    """What the clusters were made from. A saved model keeps none of it."""

    given: Input
    engine: Engine
    skip_missing: bool
    sample: Callable[[], Block]
    """An even draw of the points, in the space of the model's centers."""


class Held(Result):
    """A small result that is one Arrow table."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    @property
    def schema(self) -> pa.Schema:
        return self._table.schema

    def batches(self) -> Iterator[pa.RecordBatch]:
        yield from self._table.to_batches()

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def _size(self) -> Size:
        return Size(len(self))


class Clusters(Held):
    """One row a cluster: `cluster`, `size`, and its center in the input's units."""

    scores: Result | None = None
    """If several k were tried: `k`, `cost`, `silhouette`, `iterations` and `suggested`."""

    def __init__(self, model: Model, fit: Fit, origin: Origin | None = None) -> None:
        self.model, self.origin = model, origin
        self.columns = list(model.columns)
        self.k = len(model.centers)
        self.centers: Doubles = np.array(
            model.scaling.undo(model.centers) if model.scaling else model.centers
        )
        self.sizes: NDArray[np.int64] = fit.sizes.astype(np.int64)
        """Rows in each cluster."""
        self.weights: Doubles = fit.masses
        """The total weight of each cluster: its size, unless the rows were weighted."""
        self.costs: Doubles = fit.costs
        self.cost = fit.cost
        """The weighted sum, over all rows, of the squared distance to the nearest center."""
        self.iterations, self.converged = fit.iterations, fit.converged

    def __getstate__(self) -> dict[str, Any]:
        """A copy sent to another process leaves the points and their engine behind."""
        return vars(self) | {"origin": None}

    def _with_rows(self, rows: PlainResult) -> "Clusters":
        """The model stays whole, so `predict` still chooses among all the centers."""
        result = object.__new__(Clusters)
        vars(result).update(vars(self), _table=rows.to_arrow())
        return result

    @cached_property
    def _table(self) -> pa.Table:
        names = ["cluster", "size"]
        for name in self.columns:
            clashes = name.casefold() in ("cluster", "size")
            names.append(labels.unused_name(name, [*names, *self.columns]) if clashes else name)
        columns = [np.arange(self.k), self.sizes, *self.centers.T.copy()]
        return pa.Table.from_arrays(list(map(to_arrow, columns)), names)

    def _title(self) -> str:
        ending = "converged in" if self.converged else "not converged after"
        return (
            f"{counted(self.k, 'cluster')} of {counted(int(self.sizes.sum()), 'point')}, "
            f"cost {self.cost:.9g}, {ending} {counted(self.iterations, 'iteration')}"
        )

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        """The cluster of each row that was clustered, or -1 for one that was left out."""
        if self.origin is None:
            raise UsageError("A loaded model has no points of its own.\nCall predict(points).")
        given, engine, skip_missing, _ = self.origin
        return labels.predict(self.model, given, engine, skip_missing)

    def predict(
        self,
        points: Any,
        *,
        columns: Columns = None,
        skip_missing: bool = False,
        engine: Engine | None = None,
    ) -> NDArray[np.int32]:
        """The nearest cluster to each point; with `skip_missing`, -1 where a value is missing."""
        given = self.read(points, columns)
        return labels.predict(
            self.model, given, engine_for(None, engine or given.engine()), skip_missing
        )

    def label(
        self,
        points: Any,
        *,
        columns: Columns = None,
        skip_missing: bool = False,
        engine: Engine | None = None,
    ) -> Result:
        """All the columns of `points`, and `cluster`. Call `write` to stream it to a file."""
        from orebody.clusters.table_input import TableInput

        given = TableInput.like(self.read(points, columns))
        return labels.Labelled(
            self.model, given, engine_for(None, engine or given.engine()), skip_missing
        )

    def read(self, points: Any, columns: Columns = None) -> Input:
        """Match a table's columns to the model's by name, and an array's by position."""
        given = as_input(points, columns, usual=self.columns)
        if len(given.names) != len(self.columns):
            advice = "\nGive one row for each point." if isinstance(given, ArrayInput) else ""
            raise InputError(
                f"The points have {counted(len(given.names), 'column')}, but the model has "
                f"{len(self.columns)}: {listed(self.columns)}.{advice}"
            )
        return given

    def _metadata(self) -> dict[str, Any]:
        scaling = self.model.scaling
        return {
            "format": _FORMAT,
            "version": _VERSION,
            "columns": self.columns,
            "centers": self.model.centers.tolist(),
            "scaling": scaling and [scaling.means.tolist(), scaling.deviations.tolist()],
            "sizes": self.sizes.tolist(),
            "weights": self.weights.tolist(),
            "costs": self.costs.tolist(),
            "iterations": self.iterations,
            "converged": self.converged,
        }

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `load_clusters`."""
        with atomic_file(path) as stream:
            stream.write(json.dumps(self._metadata()).encode() + b"\n")


def load_clusters(path: PathLike) -> Clusters:
    """Read a model that `Clusters.save` wrote, or centers that were written as Parquet."""
    try:
        stored = _read_stored(Path(path).expanduser())
        if stored["format"] != _FORMAT:
            raise KeyError("format")
        if stored["version"] == _VERSION:
            return _restored(stored)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise InputError(
            f"{path} is not an Orebody k-means model, or is damaged.\n"
            "Make one with --save-model (in Python, Clusters.save)."
        ) from None
    raise InputError(
        f"{path} has model format {stored['version']!r}, and this Orebody reads {_VERSION}.\n"
        "Upgrade Orebody, or make the model again."
    )


def _read_stored(path: Path) -> Any:
    with path.open("rb") as stream:
        start = stream.read(4)
        if start == b"PAR1":
            from orebody.files.result_files import read_saved

            return saved.metadata if (saved := read_saved(path)) else {}
        # Another kind of file may be huge, so it is not read.
        return json.loads(start + stream.read()) if start.lstrip()[:1] in b"{" else {}


def _restored(stored: dict[str, Any]) -> Clusters:
    columns = [str(name) for name in stored["columns"]]
    k = len(stored["centers"])

    def array(values: Any, *shape: int, largest: float = LARGEST_VALUE**3) -> Doubles:
        found = np.array(values, np.float64)
        if found.shape != shape or not found.size or not (np.abs(found) <= largest).all():
            raise ValueError("not finite numbers of the right shape")
        return found

    scaling = stored["scaling"] and Scaling(*array(stored["scaling"], 2, len(columns)))
    if scaling and not (scaling.deviations > 0).all():
        raise ValueError("a deviation is not positive")
    centers = frozen(array(stored["centers"], k, len(columns), largest=LARGEST_VALUE))
    costs, masses = array(stored["costs"], k), array(stored["weights"], k)
    sizes = array(stored["sizes"], k, largest=2**53)
    fit = Fit(centers, costs, masses, sizes, int(stored["iterations"]), bool(stored["converged"]))
    return Clusters(Model(columns, centers, scaling or None), fit)
