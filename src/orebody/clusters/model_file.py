"""The stored form of clusters: JSON, in a file of its own or in the metadata of Parquet centers."""

import codecs
import hashlib
import json
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.clusters.block import LARGEST_VALUE
from orebody.clusters.indicators import Indicators
from orebody.clusters.kernels.aliases import Doubles
from orebody.clusters.lloyd import Fit
from orebody.clusters.model import Metric, Model
from orebody.clusters.preparing import Scaling
from orebody.errors import InputError
from orebody.files.places import locate, open_place, unreadable
from orebody.files.read.inputs import PathLike

_FORMAT, _VERSION = "orebody-kmeans", 2
"""Version 2 adds `metric` and `indicators`. A model that needs neither is written as version 1."""


def stored_form(model: Model, fit: Fit, shown: NDArray[np.int64]) -> dict[str, Any]:
    """`shown` are the clusters that are the result's rows. The model is stored whole."""
    scaling = model.scaling
    stored = {
        "format": _FORMAT,
        "version": 1,
        "columns": model.columns,
        "centers": model.centers.tolist(),
        "scaling": scaling and [scaling.means.tolist(), scaling.deviations.tolist()],
        "sizes": fit.sizes.astype(np.int64).tolist(),
        "weights": fit.masses.tolist(),
        "costs": fit.costs.tolist(),
        "iterations": fit.iterations,
        "converged": fit.converged,
        "shown": shown.tolist(),
    }
    if model.metric != "euclidean" or model.indicators:
        indicators = model.indicators and [
            [*map(list, model.indicators.values.items())],
            model.indicators.baskets,
        ]
        stored |= {"version": _VERSION, "metric": model.metric, "indicators": indicators}
    return stored | {"checksum": _checksum(stored)}


def _checksum(stored: dict[str, Any]) -> str:
    """Of the values, so that a model still opens after its JSON has been laid out anew."""
    return hashlib.sha256(json.dumps(stored, sort_keys=True).encode()).hexdigest()


def _with_floats(stored: dict[str, Any]) -> dict[str, Any]:
    """As it was written, though a tool in JavaScript may have made 1 of 1.0."""
    keys = [key for key in ("centers", "scaling", "weights", "costs") if stored.get(key)]
    return stored | {key: np.array(stored[key], np.float64).tolist() for key in keys}


def read_stored(path: PathLike) -> tuple[Model, Fit, NDArray[np.int64]]:
    """What `stored_form` was given. Files from before 0.3 have no `shown` and no `checksum`."""
    path = locate(path)
    try:
        stored = _read_json(path)
        if stored["format"] != _FORMAT:
            raise KeyError("format")
        if "checksum" in stored and stored.pop("checksum") != _checksum(_with_floats(stored)):
            raise InputError(
                f"{path} is damaged or was edited: it does not match its checksum.\n"
                "Restore it from a copy, or make the model again."
            )
        if stored["version"] in (1, _VERSION):
            return _restored(stored)
    except InputError:
        raise
    except OSError as error:
        raise unreadable(path, error) from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise InputError(
            f"{path} is not an Orebody k-means model, or is damaged.\n"
            "Make one with --save-model (in Python, Clusters.save)."
        ) from None
    raise InputError(
        f"{path} has model format {stored['version']!r}, and this Orebody reads up to {_VERSION}.\n"
        "Upgrade Orebody, or make the model again."
    )


def holds_model(path: PathLike) -> bool:
    """Whether a file claims to be a model, sound or not."""
    try:
        return bool(_read_json(locate(path)).get("format") == _FORMAT)
    except (OSError, ValueError, RecursionError):
        return False


def _read_json(path: str) -> Any:
    with open_place(path) as stream:
        start = stream.read(256)
        if start.startswith(b"PAR1"):
            from orebody.files.result_files import read_saved

            return saved.metadata if (saved := read_saved(path)) else {}
        # Another kind of file may be huge, so it is not read.
        is_object = start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
        return json.loads(start + stream.read()) if is_object else {}


def _restored(stored: dict[str, Any]) -> tuple[Model, Fit, NDArray[np.int64]]:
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
    shown = stored.get("shown", range(k))
    if not set(shown) <= set(range(k)):
        raise ValueError("a cluster that the model does not have")
    centers = frozen(array(stored["centers"], k, len(columns), largest=LARGEST_VALUE))
    costs, masses = array(stored["costs"], k), array(stored["weights"], k)
    sizes = array(stored["sizes"], k, largest=2**53)
    fit = Fit(centers, costs, masses, sizes, int(stored["iterations"]), bool(stored["converged"]))
    metric, indicators = stored.get("metric", "euclidean"), None
    if stored.get("indicators"):
        values, baskets = stored["indicators"]
        indicators = Indicators(
            {str(name): [*map(str, some)] for name, some in values}, bool(baskets)
        )
        if columns[-len(indicators.names) :] != indicators.names:
            raise ValueError("indicators that are not the last coordinates")
    if metric not in get_args(Metric):
        raise ValueError("an unknown metric")
    return (
        Model(columns, centers, scaling or None, metric, indicators),
        fit,
        np.array(shown, np.int64),
    )
