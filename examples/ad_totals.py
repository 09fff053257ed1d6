"""Total every numeric field of the UCI Internet Advertisements data by label, with map and reduce.

Usage: python examples/ad_totals.py ad.data
"""

import operator
import sys
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

import orebody as ob


def label_totals(batch: pa.Table) -> Iterator[tuple[str, float]]:
    """Map: for each label in the batch, one pair for each field."""
    labels = batch.column(batch.num_columns - 1)
    for label in labels.unique():
        *fields, _ = batch.filter(pc.equal(labels, label)).columns
        for field in fields:
            yield label.as_py(), pc.sum(field).as_py() or 0


def main(path: str) -> None:
    ads = ob.read_table(path, missing="?")
    # The reducer also combines each batch's pairs, so only two totals leave a partition.
    for label, total in ads.map_reduce(label_totals, operator.add).items():
        print(f"{label} {total:.4f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
