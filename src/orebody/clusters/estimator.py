"""`KMeans`: `kmeans` behind scikit-learn's estimator interface."""

import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from orebody._support.arrays import frozen
from orebody.clusters.api import kmeans
from orebody.clusters.input import as_input
from orebody.clusters.kernels import exact
from orebody.clusters.kernels.aliases import Doubles, Values
from orebody.clusters.model import Model, predict
from orebody.engines.default import engine_for
from orebody.errors import UsageError, import_extra

import_extra("sklearn", "sklearn")

from sklearn import base  # noqa: E402
from sklearn.utils import check_random_state, validation  # noqa: E402


class KMeans(
    base.ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    base.TransformerMixin,  # type: ignore[misc]
    base.ClusterMixin,  # type: ignore[misc]
    base.BaseEstimator,  # type: ignore[misc]
):
    """k-means for scikit-learn's pipelines and searches.

    The parameters are those of `orebody.kmeans`, under scikit-learn's names.

    >>> KMeans(2, init=[[0], [9]]).fit_predict([[0], [2], [9]]).tolist()
    [0, 0, 1]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "search",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`, and set `cluster_centers_`, `labels_`, `inertia_` and `n_iter_`.

        >>> KMeans(2).fit([[0], [2], [9]]).inertia_
        2.0
        """
        X = validation.validate_data(self, X, dtype=[np.float64, np.float32], order="C")
        if isinstance(self.n_clusters, numbers.Integral) and len(X) < self.n_clusters:
            raise UsageError(f"n_samples={len(X)} should be >= n_clusters={self.n_clusters}.")
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        clusters = kmeans(
            X,
            self.n_clusters,
            weights=sample_weight,
            init=self.init,
            seed=seed,
            max_iter=self.max_iter,
            tol=self.tol,
        )
        self.cluster_centers_, self.labels_ = clusters.centers, clusters.labels
        self.inertia_, self.n_iter_ = clusters.cost, clusters.iterations
        self._n_features_out = clusters.k
        return self

    def predict(self, X: Any) -> NDArray[np.int32]:
        """Each point's nearest center.

        >>> KMeans(2, init=[[0], [9]]).fit([[0], [2], [9]]).predict([[8]]).tolist()
        [1]
        """
        X = self._checked(X)
        model = Model([f"x{i}" for i in range(X.shape[1])], self._centers(), None)
        return predict(model, as_input(X), engine_for(X, None), skip=False)

    def transform(self, X: Any) -> Values:
        """Each point's distance to each center.

        >>> KMeans(2, init=[[0], [9]]).fit([[0], [2], [9]]).transform([[8]]).tolist()
        [[7.0, 1.0]]
        """
        X = self._checked(X)
        squares = np.empty((len(X), len(self.cluster_centers_)))
        exact.all_distances(X, self._centers(), squares)
        return np.sqrt(squares, squares).astype(X.dtype, copy=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The cost of `X`, negated so that more is better.

        >>> KMeans(2).fit([[0], [2], [9]]).score([[7]])
        -4.0
        """
        labels = self.predict(X).view(np.uint32)
        squares = np.empty(len(labels))
        exact.own_distances(self._checked(X), self._centers(), labels, squares)
        return -float(np.sum(squares if sample_weight is None else squares * sample_weight))

    def _checked(self, X: Any) -> Values:
        validation.check_is_fitted(self)
        return frozen(
            validation.validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        )

    def _centers(self) -> Doubles:
        return frozen(self.cluster_centers_, np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
