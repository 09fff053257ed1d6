"""Generate 100 random points, cluster them, and draw the result in kmeans.svg.

python examples/kmeans_tutorial.py [--spark]
"""

import argparse

import numpy as np

import orebody as ob


def random_points(indices: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {"x": rng.uniform(0, 1000, len(indices)), "y": rng.uniform(0, 1000, len(indices))}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--spark", action="store_true", help="run on Spark, with the same result")
engine = ob.Spark() if parser.parse_args().spark else ob.Local()

points = ob.generate(100, random_points, seed=0, engine=engine).cache()
points.show()

clusters = ob.kmeans(points, k=10, init="random", max_iter=10, tol=0)
print(clusters)
ob.plot_clusters(clusters, "kmeans.svg")
