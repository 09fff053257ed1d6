"""Every mining plan, through the double, gives the local rows."""

import json
import random

import numpy as np
import pytest

import orebody as ob
from orebody.engines.boinc import envelope, unit_files
from orebody.patterns.items.answer import Pack
from orebody.patterns.items.array_tables import bundle, unbundle

_random = random.Random(1)
NAMES = [f"secret-{letter}" for letter in "abcdefghijkl"]
BASKETS = [_random.sample(NAMES, _random.randint(1, 7)) for _ in range(300)]


def rows(result):
    return sorted(map(json.dumps, result.to_arrow().to_pylist()))


@pytest.mark.parametrize("algorithm", ["auto", "son", "apriori", "eclat"])
@pytest.mark.parametrize(
    "options",
    [
        {"min_count": 12},
        {"min_count": 12, "kind": "closed"},
        {"min_count": 12, "kind": "maximal"},
        {"min_count": 6, "with_items": NAMES[:1]},
        {"top": 40},
    ],
    ids=str,
)
def test_plans_give_the_local_rows_and_send_no_name(boinc, project, algorithm, options):
    remote = ob.frequent_itemsets(
        BASKETS, algorithm=algorithm, engine=boinc(partitions=3), **options
    )
    assert len(remote) >= 40
    assert rows(remote) == rows(ob.frequent_itemsets(BASKETS, **options))
    assert project.jobs and all(batch.state == 4 for batch in project.batches.values())
    assert not any(b"secret" in data for data in project.files.values())


@pytest.mark.parametrize(
    ("options", "sizes"),
    [({"algorithm": "son"}, [3, 3]), ({"algorithm": "eclat", "chunk_size": 3}, [4])],
)
def test_a_stage_is_one_batch_and_a_rerun_sends_none(boinc, project, options, sizes):
    for _ in range(2):
        ob.frequent_itemsets(BASKETS, min_count=12, engine=boinc(partitions=3), **options)
        assert [len(batch.jobs) for batch in project.batches.values()] == sizes


@pytest.mark.parametrize(
    ("options", "shares"), [({}, 32), ({"slots": 5}, 10), ({"partitions": 7}, 7)]
)
def test_eclat_makes_as_many_units_as_the_manual_says(boinc, project, options, shares):
    baskets = np.random.default_rng(0).random((500, 200)) < 0.05
    ob.frequent_itemsets(baskets, min_count=5, algorithm="eclat", engine=boinc(**options))
    assert shares <= len(project.jobs) < 2 * shares


@pytest.mark.parametrize("algorithm", ["son", "apriori", "eclat"])
@pytest.mark.parametrize("shift", [-1000, 1000])
def test_impossible_counts_are_not_merged(boinc, project, said, algorithm, shift):
    def shifted(table):
        if algorithm == "apriori":
            return bundle("counts", unbundle(table, "int64")[0] + shift)
        packed = Pack.from_table(table)
        return packed._replace(counts=packed.counts + shift).to_table()

    def forge_the_first(job):
        output = project.honest(job)
        if job.id > 1:
            return output
        unit = envelope.decode(output).fields["unit"]
        return unit_files.encode_output(
            unit, map(shifted, unit_files.decode_output(unit, output).tables), 1e9
        )

    project.volunteer = forge_the_first
    remote = ob.frequent_itemsets(BASKETS, min_count=12, algorithm=algorithm, engine=boinc())
    assert rows(remote) == rows(ob.frequent_itemsets(BASKETS, min_count=12))
    assert any("cannot be true" in line for line in said)
