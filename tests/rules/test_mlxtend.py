import inspect

import numpy as np
import pandas as pd
import pytest
from mlxtend import frequent_patterns as theirs

import orebody as ob
import orebody.mlxtend as ours

FRAME = pd.DataFrame(np.random.default_rng(0).random((47, 6)) < 0.6, columns=list("fbdcea"))

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")


def in_order(frame):
    sets = frame.select_dtypes(object).map(sorted).to_numpy().tolist()
    return frame.iloc[sorted(range(len(frame)), key=sets.__getitem__)].reset_index(drop=True)


@pytest.mark.parametrize("name", ["apriori", "fpgrowth", "fpmax", "association_rules"])
def test_the_arguments_are_the_same(name):
    def arguments(library):
        parameters = inspect.signature(getattr(library, name)).parameters.values()
        return [
            (p.name, list(p.default) if type(p.default) is tuple else p.default) for p in parameters
        ]

    assert arguments(ours) == arguments(theirs)


@pytest.mark.parametrize("frame", [FRAME, FRAME.astype(int), FRAME.astype("Sparse[bool]")])
@pytest.mark.parametrize("options", [{}, {"use_colnames": True}, {"max_len": 3}])
def test_itemsets(frame, options):
    pd.testing.assert_frame_equal(
        ours.apriori(frame, 0.1, **options), theirs.apriori(frame, 0.1, **options)
    )
    for name in ("fpgrowth", "fpmax"):
        found, expected = (
            getattr(library, name)(frame, 0.1, **options) for library in (ours, theirs)
        )
        pd.testing.assert_frame_equal(in_order(found), in_order(expected))


@pytest.mark.parametrize(
    "options",
    [
        {"min_threshold": 0.601},
        {"metric": "lift", "min_threshold": 1.1, "num_itemsets": 47},
        {"metric": "zhangs_metric", "min_threshold": -0.123, "return_metrics": ["jaccard"]},
        {"support_only": True, "min_threshold": 0.2},
    ],
)
def test_rules(options):
    sets = theirs.fpgrowth(FRAME, 0.1, use_colnames=True)
    found, expected = (library.association_rules(sets, **options) for library in (ours, theirs))
    assert len(expected) > 10
    pd.testing.assert_frame_equal(in_order(found), in_order(expected))


def test_a_confidence_on_the_threshold_holds():
    frame = pd.DataFrame({"a": [1, 1, 1, 1, 0], "b": [1, 1, 1, 0, 0]}).astype(bool)
    rules = ours.association_rules(ours.apriori(frame), min_threshold=0.75)
    assert sorted(rules["confidence"]) == [0.75, 1]


def test_supports_that_are_no_fractions():
    sets = pd.DataFrame({"support": [2**-0.5, 3**-0.5, 5**-0.5], "itemsets": [{1}, {2}, {1, 2}]})
    rules = ours.association_rules(sets, min_threshold=0.7)
    assert rules["confidence"].tolist() == pytest.approx([0.6**0.5])


@pytest.mark.filterwarnings("error::orebody.OrebodyWarning")
def test_empty_results_keep_their_columns():
    assert list(ours.fpgrowth(FRAME, 1.0).columns) == ["support", "itemsets"]
    rules = ours.association_rules(ours.apriori(FRAME, 0.3), min_threshold=1.5)
    assert rules.empty and len(rules.columns) == 14


def test_refusals():
    with pytest.raises(KeyError, match="subsets"):
        ours.association_rules(ours.fpmax(FRAME, 0.1))
    with pytest.raises(ValueError, match="2"):
        ours.apriori(FRAME * 2)
    with pytest.raises(ob.InputError, match="DataFrame"):
        ours.apriori(FRAME.to_numpy())
    with pytest.raises(ob.InputError, match="fillna"):
        ours.fpgrowth(FRAME.astype(float).where(FRAME), null_values=True)
    with pytest.raises(ValueError, match="kulczynski"):
        ours.association_rules(ours.apriori(FRAME), metric="best")


@pytest.mark.parametrize(
    "frame",
    [
        ~(~FRAME).astype("Sparse[bool]"),  # Its fill value is True.
        FRAME.astype(float).astype("Sparse[float]"),  # Its fill value is NaN.
        FRAME.astype("Sparse[bool]").astype({"a": "Sparse[int]"}),
    ],
)
def test_a_sparse_frame_may_have_any_fill_values_and_types(frame):
    pd.testing.assert_frame_equal(ours.apriori(frame, 0.1), theirs.apriori(FRAME, 0.1))


def test_a_sparse_frame_with_gaps_is_refused():
    with pytest.raises(ob.InputError, match="fillna"):
        ours.apriori(FRAME.astype(float).where(FRAME).astype("Sparse[float]"))


def full_row(columns):
    return pd.DataFrame(np.ones((1, columns), bool))


def refused(function, *arguments, **options):
    with pytest.raises(ob.TooLargeError, match=r"min_support.*max_len") as refusal:
        function(*arguments, **options)
    assert "--" not in str(refusal.value) and "max_itemsets" not in str(refusal.value)


def test_a_row_of_28_true_columns_is_refused(monkeypatch):
    monkeypatch.setattr(ours, "Local", lambda: ob.Local(memory="32GB"))
    refused(ours.fpgrowth, full_row(28))
    refused(ours.association_rules, ours.fpmax(full_row(28)), support_only=True)


def test_an_answer_is_refused_by_what_its_frame_costs(monkeypatch):
    engine = ob.Local()
    engine.limit = 3 << 20
    monkeypatch.setattr(ours, "Local", lambda: engine)
    # These 8,191 sets would fit if each were as small as the smallest.
    refused(ours.fpgrowth, full_row(13))
    sets = ours.fpgrowth(full_row(11))
    assert len(sets) == 2**11 - 1
    refused(ours.association_rules, sets)
    assert ours.association_rules(sets, metric="lift", min_threshold=2).empty
