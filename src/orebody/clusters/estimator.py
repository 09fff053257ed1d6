"""`KMeans`: `kmeans` behind scikit-learn's estimator interface."""

import numbers
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from orebody._support import progress
from orebody._support.arguments import whole_number
from orebody._support.arrays import frozen
from orebody.clusters.api import kmeans
from orebody.clusters.block import bad_weights
from orebody.clusters.distances import own_distances
from orebody.clusters.input import as_input, checked_weights
from orebody.clusters.kernels.aliases import Doubles, Values
from orebody.clusters.model import Model, predict
from orebody.clusters.result import Clusters
from orebody.clusters.sparse import Matrix, SparseMatrix, for_kernels
from orebody.errors import InputError, UsageError, import_extra

import_extra("sklearn", "sklearn")

from sklearn import base, exceptions, metrics  # noqa: E402
from sklearn.utils import check_random_state, validation  # noqa: E402

_RESTARTS = 10
"""What `n_init="auto"` means for starts that are left to chance, as in scikit-learn."""


class KMeans(
    base.ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    base.TransformerMixin,  # type: ignore[misc]
    base.ClusterMixin,  # type: ignore[misc]
    base.BaseEstimator,  # type: ignore[misc]
):
    """A replacement for scikit-learn's `KMeans`, with its parameters and attributes.

    The default start is `"search"`, which needs no restarts, and the default `random_state` is 0.
    `algorithm` and `copy_x` change nothing: both algorithms give the same clusters, and `X` is
    never written to.

    >>> KMeans(2, init=[[0], [9]]).fit_predict([[0], [2], [9]]).tolist()
    [0, 0, 1]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "search",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = 0,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_init = n_init
        self.verbose = verbose
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`, and set `cluster_centers_`, `labels_`, `inertia_` and `n_iter_`.

        >>> KMeans(2).fit([[0], [2], [9]]).inertia_
        2.0
        """
        X = self._validated(X, reset=True, finite=False)
        k = whole_number(self.n_clusters, "n_clusters")
        if X.shape[0] < k:
            raise UsageError(f"n_samples={X.shape[0]} should be >= n_clusters={k}.")
        if self.algorithm not in ("lloyd", "elkan"):
            raise UsageError(f"algorithm must be 'lloyd' or 'elkan', not {self.algorithm!r}.")
        sample_weight = _weights(X, sample_weight)
        self._n_init, random = self._count_starts(), check_random_state(self.random_state)
        seeds = [self.random_state] if isinstance(self.random_state, numbers.Integral) else []
        seeds += random.randint(2**31, size=self._n_init - len(seeds)).tolist()
        runs = (self._run(X, sample_weight, seed, random) for seed in seeds)
        try:
            best = min(runs, key=lambda clusters: clusters.cost)
        except InputError:
            _refuse_missing_values(X)
            raise
        centers = best._model.centers
        if best.k < k:
            message = (
                f"Number of distinct clusters ({best.k}) found smaller than n_clusters ({k}). "
                "Possibly due to duplicate points in X."
            )
            warnings.warn(message, exceptions.ConvergenceWarning, stacklevel=2)
            # A repeated center gets no points, since ties go to the lower index.
            centers = np.resize(centers, (k, X.shape[1]))
        self.cluster_centers_, self.labels_ = np.require(centers, X.dtype, "W"), best.labels
        self._unrounded = (self.cluster_centers_.copy(), centers) if X.dtype == "f4" else None
        self.inertia_, self.n_iter_, self._n_features_out = best.cost, best.iterations, k
        return self

    def _count_starts(self) -> int:
        named = isinstance(self.init, str)
        if self.n_init == "auto":
            return _RESTARTS if callable(self.init) or (named and self.init == "random") else 1
        starts = whole_number(self.n_init, "n_init")
        if named or callable(self.init) or starts == 1:
            return starts
        message = "Explicit initial center position passed: performing only one init in KMeans"
        warnings.warn(f"{message} instead of n_init={starts}.", RuntimeWarning, stacklevel=3)
        return 1

    def _run(self, X: Any, weights: Any, seed: Any, random: Any) -> Clusters:
        k, init = self.n_clusters, self.init
        if not isinstance(init, str):
            init = init(X, k, random_state=random) if callable(init) else init
            init = validation.check_array(init.toarray() if hasattr(init, "toarray") else init)
            if init.shape != (k, X.shape[1]):
                wanted = f"clusters {k}" if len(init) != k else f"features of the data {X.shape[1]}"
                raise UsageError(
                    f"The shape of the initial centers {init.shape} does not match the number of "
                    f"{wanted}."
                )
        run = partial(kmeans, X, weights=weights, tol=self.tol)
        with progress.listening(progress.NoWarnings()):  # `fit` gives scikit-learn's own.
            if not self.verbose:
                return run(k, init=init, seed=seed, max_iter=self.max_iter)
            return self._step_by_step(run, run(k, init=init, seed=seed, max_iter=0))

    def _step_by_step(self, run: Callable[..., Clusters], clusters: Clusters) -> Clusters:
        """The same iterations, one a call, with the lines that scikit-learn prints."""
        print("Initialization complete")
        for iteration in range(whole_number(self.max_iter, "max_iter", 0)):
            print(f"Iteration {iteration}, inertia {clusters.cost}.")
            before, clusters = clusters.centers, run(init=clusters.centers, max_iter=1)
            clusters.iterations = iteration + 1
            if clusters.converged:
                shift = (
                    np.square(clusters.centers - before).sum() if clusters.k == len(before) else 0
                )
                why = f"center shift {shift} within tolerance" if shift else "strict convergence"
                print(f"Converged at iteration {iteration}: {why}.")
                break
        return clusters

    def predict(self, X: Any) -> NDArray[np.int32]:
        """Each point's nearest center.

        >>> KMeans(2, init=[[0], [9]]).fit([[0], [2], [9]]).predict([[8]]).tolist()
        [1]
        """
        X = self._validated(X, finite=False)
        given = as_input(X)
        try:
            return predict(Model(given.names, self._centers(), None), given, None, False)
        except InputError:
            _refuse_missing_values(X)
            raise

    def transform(self, X: Any) -> Values:
        """Each point's distance to each center.

        >>> KMeans(2, init=[[0], [9]]).fit([[0], [2], [9]]).transform([[8]]).tolist()
        [[7.0, 1.0]]
        """
        X = self._validated(X)
        centers = self._centers()
        distances: Values = metrics.euclidean_distances(X, centers.astype(X.dtype))
        # A matrix product is quick, but loses the digits of a distance that is close to 0.
        nearest = distances.argmin(axis=1).astype(np.uint32)
        distances[np.arange(len(nearest)), nearest] = (
            own_distances(_matrix(X), centers, nearest) ** 0.5
        )
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The cost of `X`, negated so that more is better.

        >>> KMeans(2).fit([[0], [2], [9]]).score([[7]])
        -4.0
        """
        labels, X = self.predict(X).view(np.uint32), self._validated(X)
        squares = own_distances(_matrix(X), self._centers(), labels)
        if (weights := _weights(X, sample_weight)) is None:
            return -float(squares.sum())
        if len(bad := bad_weights(weights)):
            raise InputError(
                f"sample_weight[{bad[0]}] is {weights[bad[0]]:g}.\nGive weights from 0 to 1e100."
            )
        return -float(np.sum(squares * weights))

    def _validated(self, X: Any, reset: bool = False, finite: bool = True) -> Any:
        floats = [np.float64, np.float32]
        # scikit-learn's checks take longer than labelling a few rows, and change no such array.
        plain = type(X) is np.ndarray and X.dtype in floats and X.size and not (reset or finite)
        width = (
            None if hasattr(self, "feature_names_in_") else getattr(self, "n_features_in_", None)
        )
        if plain and X.shape[1:] == (width,) and hasattr(self, "cluster_centers_"):
            return X
        if not reset:
            validation.check_is_fitted(self)
        return validation.validate_data(
            self, X, accept_sparse="csr", dtype=floats, reset=reset, ensure_all_finite=finite
        )

    def _centers(self) -> Doubles:
        """Unrounded, so that `predict` agrees with `labels_`, unless the user has set others."""
        shown, kept = self.cluster_centers_, getattr(self, "_unrounded", None)
        return frozen(kept[1] if kept and np.array_equal(kept[0], shown) else shown, np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags


def _refuse_missing_values(X: Any) -> None:
    """With scikit-learn's own error. This slow check runs only once clustering has failed."""
    validation.assert_all_finite(X, estimator_name="KMeans", input_name="X")


def _weights(X: Any, given: Any) -> NDArray[Any] | None:
    """One for each row, or None. A single number is that of every row."""
    given = np.full(X.shape[0], given) if isinstance(given, numbers.Real) else given
    return None if given is None else checked_weights(given, X.shape[0])


def _matrix(X: Any) -> Matrix:
    return for_kernels(SparseMatrix.from_scipy(X) if hasattr(X, "tocsr") else X)
