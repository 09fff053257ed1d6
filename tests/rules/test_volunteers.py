import orebody as ob
from tests.boinc.conftest import boinc, project  # noqa: F401
from tests.rules import oracle
from tests.rules.common import counts_of, repeated

BASKETS = repeated(abc=20, ab=3, de=12, ae=1, c=9)


def test_rules_are_mined_and_applied_through_boinc(boinc, project, tmp_path):  # noqa: F811
    rules = ob.association_rules(BASKETS, top=9, kind="closed", engine=boinc(partitions=2))
    expected = oracle.top(oracle.rules(BASKETS, 1, 0.5, "closed"), 9)
    assert counts_of(rules) == expected and project.jobs
    engine = boinc(checkpoint=tmp_path / "later")
    assert counts_of(rules.evaluate(BASKETS, engine=engine), "new_") == expected
    assert list(rules.recommend(BASKETS, engine=engine)) == list(rules.recommend(BASKETS))
