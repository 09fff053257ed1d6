"""A table's clusters come with a warning if units or outliers decided them, and only then."""

import numpy as np
import pandas as pd
import pytest

import orebody as ob

pytestmark = pytest.mark.filterwarnings("error::orebody.OrebodyWarning")

RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "age": RANDOM.uniform(18, 70, 900),
        "income": RANDOM.normal(50_000, 15_000, 900),
        "spend": RANDOM.lognormal(5, 2.5, 900),
        "member": np.ones(900),
    }
)


def test_a_column_that_drowns_out_another_is_named():
    table = PEOPLE[["age", "income", "member"]]
    with pytest.warns(ob.OrebodyWarning, match=r"ignore age, since income varies [\d,]+ times"):
        found = ob.kmeans(table, 3)
    assert found.cost == ob.kmeans(table.to_numpy(), 3).cost
    ob.kmeans(table, 3, standardize=True)


@pytest.mark.parametrize("options", [{}, {"categories": "member"}])
def test_outliers_that_take_clusters_are_named(options):
    with pytest.warns(ob.OrebodyWarning, match=r"Outliers in spend .* only \d+ rows? of 900"):
        ob.kmeans(PEOPLE, 4, standardize=True, **options)
    ob.kmeans(PEOPLE.assign(spend=np.log(PEOPLE.spend)), 4, standardize=True, **options)
