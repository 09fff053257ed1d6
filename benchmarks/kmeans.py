"""k-means beside scikit-learn, faiss, superkmeans and MLlib.

Cases: lloyd, quality, small, features, predict, cosine, sparse, categories, command, memory, spark;
or part of a row's name under lloyd.
"""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from kmodes.kmodes import KModes
from kmodes.kprototypes import KPrototypes
from scipy import sparse
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import normalize, scale
from superkmeans import SuperKMeans

import orebody as ob
from benchmarks.harness import (
    OREBODY,
    best_of,
    check,
    chosen,
    compare,
    data_folder,
    duration,
    mean,
    record,
    run_process,
    scratch_folder,
    section,
)
from orebody.engines.memory import parse_size

ITERATIONS = 30
SHAPES = [
    (10**6, 2, 10),
    (10**6, 2, 100),
    (500_000, 16, 64),
    (400_000, 24, 40),
    (100_000, 128, 256),
    (20_000, 1000, 50),
    (10**7, 3, 20),
]
REFERENCES = [
    ("s1.txt", 15, 8.917650e12),
    ("s3.txt", 15, 1.688960e13),
    ("a1.txt", 20, 1.214626e10),
    ("a3.txt", 50, 2.893742e10),
    ("unbalance.txt", 8, 2.144921e11),
    ("birch1.txt.gz", 100, 9.277286e13),
]
SCRIPT = """
import sys, pandas, sklearn.cluster
frame = pandas.read_csv(sys.argv[1], engine="pyarrow")
model = sklearn.cluster.KMeans(int(sys.argv[2]), random_state=0).fit(frame)
frame.assign(cluster=model.labels_).to_parquet(sys.argv[3])
print(model.inertia_)
"""


def generated(kind: str, rows: int, dims: int, k: int, seed: int = 0) -> np.ndarray:
    """Standard normal points: as they are, or around k centers in [-10, 10]^dims."""
    random = np.random.default_rng(seed)
    points = random.standard_normal((rows, dims))
    if kind == "clustered":
        points += np.random.default_rng(k).uniform(-10, 10, (k, dims))[
            random.integers(k, size=rows)
        ]
    return points


def _table(points: np.ndarray) -> pa.Table:
    return pa.table({f"x{dim}": column for dim, column in enumerate(points.T)})


def _lloyd_cases(wanted: list[str]) -> Iterator[tuple[str, np.ndarray, int]]:
    if chosen("letters", wanted):
        path = data_folder() / "points" / "letters.csv.gz"
        yield "letters", np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 17)), 26
    for rows, dims, k in SHAPES:
        for kind in ("clustered", "structureless"):
            if chosen(name := f"{rows:,} x {dims}, k={k}, {kind}", wanted):
                yield name, generated(kind, rows, dims, k), k


def _scikit_learn(points: np.ndarray, k: int, algorithm: str) -> KMeans:
    options = {"init": points[:k], "max_iter": ITERATIONS, "tol": 0, "algorithm": algorithm}
    return KMeans(k, **options).fit(points)


def _faiss(points: np.ndarray, k: int, iterations: int, spherical: bool = False) -> np.ndarray:
    options = {"niter": iterations, "max_points_per_centroid": len(points), "spherical": spherical}
    model = faiss.Kmeans(points.shape[1], k, **options)
    model.train(points, init_centroids=points[:k])
    return model.centroids


def _superkmeans(points: np.ndarray, k: int, iterations: int) -> np.ndarray:
    """It takes no start, so only the number of iterations is the same."""
    all_rows = {"sampling_fraction": 1.0, "max_points_per_cluster": len(points)}
    options = {"hierarchical": False, "iters": iterations, "early_termination": False}
    return SuperKMeans(k, points.shape[1], **all_rows, **options).train(points)


def _excess(points: np.ndarray, centers: np.ndarray, ours: float, **options: str) -> float:
    """How much more than `ours` a peer's centers cost."""
    return ob.kmeans(points, init=centers, max_iter=0, **options).cost / ours - 1


def _check_settled(name: str, points: np.ndarray, centers: np.ndarray) -> None:
    """A peer may end in another optimum, but must be near one: an iteration more gains little."""
    gain = _excess(points, centers, ob.kmeans(points, init=centers, max_iter=1).cost)
    check(f"{name}: one more iteration gains {gain:.1%}", gain < 0.05, True)


def _lloyd(wanted: list[str]) -> None:
    section("k-means: Lloyd iterations; the same start for all but superkmeans (Python)")
    timed = partial(best_of, runs=10, budget=0.6)
    ratios = []
    for name, points, k in _lloyd_cases(wanted):
        singles = points.astype(np.float32)
        options = {"init": points[:k], "max_iter": ITERATIONS, "tol": 0}
        for form in (points, singles):
            ob.kmeans(form[: 4 * k], **options)
        ours, ours32 = (timed(partial(ob.kmeans, form, **options)) for form in (points, singles))
        # Elkan's bounds take rows x k floats.
        names = ["lloyd", "elkan"] if len(points) * k <= 10**8 / 2 else ["lloyd"]
        runs = {name: timed(partial(_scikit_learn, points, k, name)) for name in names}
        better = min(runs, key=lambda name: runs[name].seconds)
        theirs, theirs32 = runs[better], timed(partial(_scikit_learn, singles, k, better))
        iterations = ours.answer.iterations
        peer = timed(partial(_faiss, singles, k, iterations))
        others, excess = {"faiss": peer.seconds}, _excess(points, peer.answer, ours.answer.cost)
        _check_settled(f"{name}: faiss", points, peer.answer)
        # faiss refills an empty cluster in its own way, so on clustered points the paths part.
        if not name.endswith("clustered"):
            check(f"{name}: faiss's cost is {excess:+.2%}", abs(excess) < 2e-3, True)
        costs = f"; faiss's cost {excess:+.2%}"
        if points.shape[1] >= 128:
            peer = timed(partial(_superkmeans, singles, k, iterations))
            others["superkmeans"], excess = (
                peer.seconds,
                _excess(points, peer.answer, ours.answer.cost),
            )
            costs += f"; superkmeans' {excess:+.2%}, from its own start"
            _check_settled(f"{name}: superkmeans", points, peer.answer)
        # On whole numbers, scikit-learn's rounding breaks exact ties its own way.
        tolerance = 1e-2 if name == "letters" else 1e-9
        check(name, abs(ours.answer.cost / theirs.answer.inertia_ - 1) < tolerance, True)
        check(name, iterations, theirs.answer.n_iter_)
        peers = {"scikit-learn": theirs.seconds, **others}
        fastest, target = min(peers, key=peers.__getitem__), 3 if points.shape[1] <= 32 else 2
        ratio32 = min(theirs32.seconds, *others.values()) / ours32.seconds
        notes = f"{iterations} iterations; {ratio32:.1f}x in float32"
        notes += " (**missed**)" * (ratio32 < target) + costs
        ratios.append(compare(name, ours.seconds, fastest, peers[fastest], target, notes))
    mean(ratios, 5)


def _quality() -> None:
    section("k-means: default settings on public sets (Python)")
    for name, k, reference in REFERENCES:
        points = np.loadtxt(data_folder() / "points" / name)
        ob.kmeans(points, k)
        runs = [best_of(partial(ob.kmeans, points, k, seed=seed), runs=1) for seed in range(10)]
        excess = np.array([run.answer.cost / reference - 1 for run in runs])
        seconds = float(np.mean([run.seconds for run in runs]))
        theirs = best_of(partial(KMeans(k, n_init=10, random_state=0).fit, points), budget=0.3)
        notes = (
            f"{(excess <= 0.01).sum()} of 10 seeds within 1% of the reference cost; "
            f"worst {excess.max():+.2%}, against its {theirs.answer.inertia_ / reference - 1:+.2%}"
        )
        case = f"{name.split('.')[0]}, k={k}"
        compare(case, seconds, "scikit-learn, n_init=10", theirs.seconds, 1, notes)


def _small_tables() -> Iterator[tuple[str, np.ndarray, int]]:
    read = partial(np.loadtxt, delimiter=",", skiprows=1)
    adult = read(
        data_folder() / "tables/adult.csv.gz", usecols=(0, 2, 4, 10, 11, 12), max_rows=4000
    )
    letters = read(data_folder() / "points/letters.csv.gz", usecols=range(1, 17), max_rows=3000)
    yield "iris", datasets.load_iris().data, 3
    yield "wine", scale(datasets.load_wine().data), 8
    yield "breast cancer", scale(datasets.load_breast_cancer().data), 6
    yield "diabetes", scale(datasets.load_diabetes().data), 10
    yield "digits", datasets.load_digits().data, 10
    yield "4,000 of adult", scale(adult), 10
    yield "3,000 letters", letters, 26
    yield "1,000 x 4, structureless", generated("structureless", 1000, 4, 5, seed=1), 5


def _small() -> None:
    section("k-means: default settings below 5,000 points (Python)")
    for name, points, k in _small_tables():
        ob.kmeans(points, k)
        runs = [best_of(partial(ob.kmeans, points, k, seed=seed), runs=1) for seed in range(5)]
        best = KMeans(k, n_init=50, random_state=0).fit(points).inertia_
        excess = [run.answer.cost / best - 1 for run in runs]
        theirs = best_of(partial(KMeans(k, n_init=10, random_state=0).fit, points), budget=0.1)
        notes = f"Cost of 5 seeds against its best of 50: {min(excess):+.2%} to {max(excess):+.2%}"
        ours = min(run.seconds for run in runs)
        compare(f"{name}, k={k}", ours, "scikit-learn, n_init=10", theirs.seconds, 2, notes)


def _cosine() -> None:
    section("k-means: 20 spherical iterations from the same start, in float32 (Python)")
    for rows, dims, k in [(50_000, 384, 100), (30_000, 768, 64)]:
        # As in embeddings, topics overlap and all the points lean one way.
        topics = np.random.default_rng(1).standard_normal((4 * k, dims))
        noise = generated("structureless", rows, dims, k)
        points = normalize(noise + 0.5 * topics[np.arange(rows) % len(topics)] + 0.3 * topics[0])
        points = np.random.default_rng(2).permutation(points).astype(np.float32)
        options = {"init": points[:k], "metric": "cosine", "max_iter": 20, "tol": 0}
        ob.kmeans(points[: 4 * k], **options)
        ours = best_of(partial(ob.kmeans, points, **options), runs=2)
        theirs = best_of(partial(_faiss, points, k, ours.answer.iterations, True), runs=1)
        excess = _excess(points, theirs.answer, ours.answer.cost, metric="cosine")
        check("faiss's cost", abs(excess) < 0.01, True)
        notes = f"{ours.answer.iterations} iterations; its cost {excess:+.3%}"
        compare(f"{rows:,} x {dims}, k={k}", ours.seconds, "faiss", theirs.seconds, 2, notes)


def _documents(rows: int, words: int, dims: int, topics: int) -> sparse.csr_matrix:
    """Each topic has its own order of words, which a document draws from by Zipf's law."""
    random = np.random.default_rng(0)
    ranks = (dims ** random.random((rows, words))).astype(int) - 1
    columns = (ranks + random.integers(topics, size=(rows, 1)) * (dims // topics)) % dims
    parts = random.random(columns.size), columns.ravel(), np.arange(rows + 1) * words
    matrix = sparse.csr_matrix(parts, (rows, dims))
    matrix.sum_duplicates()
    return normalize(matrix)


def _sparse() -> None:
    section("k-means: 200,000 sparse rows of up to 25 values in 30,000 columns (Python)")
    points = _documents(200_000, 25, 30_000, 100)
    ob.kmeans(points[:2000], 3)
    for k in (10, 50):
        options = {"init": points[:k].toarray(), "max_iter": 10, "tol": 0}
        ours = best_of(partial(ob.kmeans, points, **options), runs=2)
        theirs = best_of(partial(KMeans(k, **options).fit, points), runs=1)
        # A row that shares no column with any center ties, and rounding breaks that.
        check("sparse", abs(ours.answer.cost / theirs.answer.inertia_ - 1) < 0.02, True)
        notes = f"{ours.answer.iterations} iterations to its {theirs.answer.n_iter_}. "
        notes += _cost(ours.answer.cost, theirs.answer.inertia_)
        compare(f"k={k}, the same start", ours.seconds, "scikit-learn", theirs.seconds, 3, notes)
    ours = best_of(partial(ob.kmeans, points, 20), runs=1)
    theirs = best_of(partial(KMeans(20, random_state=0).fit, points), runs=1)
    notes = _cost(ours.answer.cost, theirs.answer.inertia_)
    compare("k=20, default settings", ours.seconds, "scikit-learn", theirs.seconds, 3, notes)


def _categories() -> None:
    section("k-means: categories, k=2; kmodes makes one start, not its default 10 (Python)")
    adult = pd.read_csv(data_folder() / "tables/adult.csv.gz")
    mushroom = pd.read_csv(data_folder() / "saved/agaricus-lepiota.data.gz", header=None)
    for name, frame, label in [("mushroom", mushroom, 0), ("adult", adult, "income")]:
        truth, frame = frame[label], frame.drop(columns=label).rename(columns=str)
        numbers = list(frame.select_dtypes("number"))
        texts = [column for column in frame if column not in numbers]
        ob.kmeans(frame[:6000], 2, categories=texts)
        ours = best_of(partial(ob.kmeans, frame, 2, categories=texts), runs=2)
        peer, options = KModes(2, n_init=1, random_state=0), {}
        if numbers:
            frame[numbers] = scale(frame[numbers])
            peer = KPrototypes(2, n_init=1, random_state=0)
            options = {"categorical": [frame.columns.get_loc(column) for column in texts]}
        theirs = best_of(partial(peer.fit, frame.to_numpy(), **options), runs=1)
        agreement = [adjusted_rand_score(truth, x) for x in (ours.answer.labels, peer.labels_)]
        notes = "Adjusted Rand index with the published labels {:.3f}, against its {:.3f}"
        notes = notes.format(*agreement) + " (**missed**)" * (agreement[0] < agreement[1])
        target = 20 if numbers else None
        compare(name, ours.seconds, type(peer).__name__, theirs.seconds, target, notes)


def _cost(ours: float, theirs: float) -> str:
    return f"Cost {ours / theirs - 1:+.1%}"


def _sweep(points: np.ndarray) -> int:
    def score(k: int) -> float:
        labels = KMeans(k, random_state=0).fit(points).labels_
        return silhouette_score(points, labels, sample_size=2000, random_state=0)

    return max(range(2, 21), key=score)


def _features() -> None:
    section("k-means: default settings on generated points (Python)")
    timed = partial(best_of, budget=0.5)
    for rows, dims, k in [(300_000, 8, 25), (30_000, 200, 80), (50_000, 8, 1000)]:
        for kind in ("clustered", "structureless"):
            points = generated(kind, rows, dims, k, seed=1)
            ob.kmeans(points[: 4 * k], k).predict(points[:k])
            ours = timed(partial(ob.kmeans, points, k))
            theirs = timed(partial(KMeans(k, random_state=0).fit, points))
            name = f"{rows:,} x {dims}, k={k}, {kind}"
            cost = _cost(ours.answer.cost, theirs.answer.inertia_)
            compare(name, ours.seconds, "scikit-learn", theirs.seconds, 2, cost)
    points = generated("clustered", 100_000, 8, 12, seed=3)
    ob.kmeans(points[:100], "2..3")
    ours, theirs = timed(lambda: ob.kmeans(points, "2..20").k), timed(partial(_sweep, points))
    notes = f"Suggests {ours.answer}, of 12 groups"
    compare("k=2..20, 100,000 x 8", ours.seconds, "scikit-learn", theirs.seconds, 2, notes)


def _predict() -> None:
    section("k-means: predict (Python)")
    points = generated("clustered", 2_000_000, 8, 25, seed=2)
    clusters = ob.kmeans(points[:10_000], 25)
    model = KMeans(25, init=clusters.centers, max_iter=1).fit(clusters.centers)
    ours, theirs = (best_of(partial(one.predict, points), runs=10) for one in (clusters, model))
    check("predict", np.array_equal(ours.answer, theirs.answer), True)
    compare("2,000,000 x 8, k=25", ours.seconds, "scikit-learn", theirs.seconds, 2)


def _command() -> None:
    section("k-means: CSV to labelled Parquet (whole process)")
    labels, model = scratch_folder() / "labels.parquet", scratch_folder() / "model.json"
    for kind, rows in [("clustered", 2000), ("clustered", 2_000_000), ("structureless", 2_000_000)]:
        if not (path := scratch_folder() / f"points-{kind}-{rows}.csv").exists():
            pyarrow.csv.write_csv(_table(generated(kind, rows, 6, 20, seed=4).round(5)), path)
        outputs = ["--labels", labels, "--save-model", model]
        command = partial(run_process, [*OREBODY, "kmeans", path, "-k", "20", *outputs])
        ours = min(command().seconds for _ in range(2))
        check(kind, pq.read_metadata(labels).num_rows, rows)
        theirs = run_process([sys.executable, "-c", SCRIPT, path, "20", labels])
        cost = _cost(ob.load_clusters(model).cost, float(theirs.output))
        case = f"{rows:,} x 6, k=20, {kind}"
        compare(case, ours, "pandas and scikit-learn", theirs.seconds, 2, cost)


def _large_file() -> Path:
    """2.05 GB of coordinates."""
    if not (path := scratch_folder() / "points-64M.parquet").exists():
        tables = (_table(generated("clustered", 500_000, 4, 10, seed)) for seed in range(128))
        schema, draft = _table(np.empty((0, 4))).schema, path.with_suffix(".part")
        with pq.ParquetWriter(draft, schema, compression="none", use_dictionary=False) as writer:
            for table in tables:
                writer.write_table(table)
        draft.rename(path)
    return path


def _memory() -> None:
    section("k-means: 64,000,000 x 4 (2.05 GB) from Parquet, k=10 (whole process)")
    centers = []
    for limit in ("512MB", "16GB"):
        run = run_process([*OREBODY, "kmeans", _large_file(), "-k", "10", "--memory", limit])
        centers.append(run.output)
        record(f"`--memory {limit}`", duration(run.seconds), f"Peak {run.peak_bytes / 1e6:,.0f} MB")
        check(f"within {limit}", run.peak_bytes < parse_size(limit), True)
    check("memory", *centers)


def _spark() -> None:
    from pyspark.ml import clustering, feature

    from benchmarks.scale import spark_session

    if not (path := scratch_folder() / "points-10M.parquet").exists():
        pq.write_table(_table(generated("structureless", 10**7, 3, 20)), path, 500_000)
    options = {"init": "random", "max_iter": 10, "tol": 0}
    with spark_session() as spark:
        frame = spark.read.parquet(str(path)).cache()
        vectors = feature.VectorAssembler(inputCols=frame.columns, outputCol="features")
        features = vectors.transform(frame).select("features").cache()
        check("rows", frame.count(), features.count())
        mllib = clustering.KMeans(k=20, initMode="random", maxIter=10, tol=0, seed=0)
        ob.kmeans(frame.sample(0.01), 20, **options)
        mllib.fit(features.sample(0.01))
        ours = best_of(lambda: ob.kmeans(frame, 20, **options), runs=1)
        start = time.perf_counter()
        summary = mllib.fit(features).summary
        theirs = time.perf_counter() - start
        check("iterations", ours.answer.iterations, summary.numIter)
        check(
            "centers",
            ours.answer._metadata(),
            ob.kmeans(frame.toArrow(), 20, **options)._metadata(),
        )
        section("k-means: 10 iterations on Spark (Python)")
        cost = _cost(ours.answer.cost, summary.trainingCost)
        compare("10,000,000 x 3, k=20, structureless", ours.seconds, "MLlib", theirs, 3, cost)


def main(wanted: list[str]) -> None:
    sections = {
        "quality": _quality,
        "small": _small,
        "features": _features,
        "predict": _predict,
        "cosine": _cosine,
        "sparse": _sparse,
        "categories": _categories,
        "command": _command,
        "memory": _memory,
        "spark": _spark,
    }
    names = [part for part in wanted if part not in (*sections, "lloyd")]
    if not wanted or names or "lloyd" in wanted:
        _lloyd(names)
    for name, measure in sections.items():
        if not wanted or name in wanted:
            measure()
