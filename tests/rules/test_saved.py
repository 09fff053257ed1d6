import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orebody as ob
from tests.rules.common import counts_of, repeated

BASKETS = repeated(abc=30, ab=5, c=20, d=40)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.parquet"


@pytest.mark.parametrize("baskets", [BASKETS, [list(map(ord, b)) for b in BASKETS], []])
def test_rules_come_back_with_their_thresholds(baskets, path):
    rules = ob.association_rules(baskets, "10%", min_confidence=0.6, min_lift=1.1, prune=True)
    rules.write(path)
    loaded = ob.load(path)
    assert list(loaded) == list(rules) and bool(len(rules)) == bool(baskets)
    assert json.dumps(loaded._metadata()) == json.dumps(rules._metadata())
    assert (loaded.n_baskets, loaded.min_confidence) == (len(baskets), 0.6)
    assert list(loaded.recommend(baskets)) == list(rules.recommend(baskets))


def test_itemsets_come_back_and_give_rules(path):
    sets = ob.frequent_itemsets(BASKETS, min_count=5)
    sets.write(path)
    loaded = ob.load(path)
    assert (list(loaded), loaded.n_baskets, loaded.min_count) == (list(sets), 95, 5)
    assert counts_of(loaded.rules()) == counts_of(sets.rules())


@pytest.mark.parametrize("options", [{"kind": "maximal"}, {"min_size": 2}])
def test_loaded_itemsets_without_their_subsets_give_no_rules(options, path):
    ob.frequent_itemsets(BASKETS, min_count=5, **options).write(path)
    with pytest.raises(ob.UsageError, match="lack some of their subsets"):
        ob.load(path).rules()


def test_itemsets_with_a_row_removed_give_no_rules(path):
    ob.frequent_itemsets(BASKETS, min_count=5).write(path)
    table = pq.read_table(path)
    pq.write_table(table.filter([s != ["a", "b"] for s in table["items"].to_pylist()]), path)
    with pytest.raises(ob.InputError, match="subsets"):
        ob.load(path).rules()


def newer(table):
    footer = json.loads(table.schema.metadata[b"orebody"])
    return table.replace_schema_metadata({"orebody": json.dumps({**footer, "version": 99})})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (newer, "newer"),
        (pa.Table.replace_schema_metadata, "no result that Orebody saved"),
        (lambda table: table.drop_columns("count"), "no column count"),
        (lambda table: table.set_column(0, "antecedent", table["count"]), "antecedent"),
    ],
)
def test_other_files_are_refused_by_name(change, words, path):
    ob.association_rules(BASKETS, min_count=5).write(path)
    pq.write_table(change(pq.read_table(path)), path)
    with pytest.raises(ob.InputError, match=f"saved.parquet.*{words}"):
        ob.load(path)


def test_text_and_missing_files_are_refused(tmp_path):
    ob.association_rules(BASKETS, min_count=5).write(tmp_path / "rules.csv")
    for name in ("rules.csv", "absent.parquet"):
        with pytest.raises(ob.InputError, match=f"(?s){name}.*FILE.parquet"):
            ob.load(tmp_path / name)


def test_only_parquet_is_loaded(tmp_path):
    ob.association_rules(BASKETS, "10%").write(path := tmp_path / "rules.csv")
    with pytest.raises(ob.InputError, match=r"(?s)not Parquet.*-o FILE\.parquet"):
        ob.load(path)


@pytest.mark.parametrize("mine", [ob.association_rules, ob.frequent_itemsets])
def test_a_flipped_bit_never_loads_as_another_result(mine, path):
    saved = mine(BASKETS, min_count=5)
    saved.write(path)
    whole, expected, refused = path.read_bytes(), (list(saved), saved._metadata()), 0
    places = range(0, len(whole), 7)
    for place in places:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        try:
            loaded = ob.load(path)
        except ob.InputError as error:
            refused += "saved.parquet" in str(error)
        else:
            assert json.dumps((list(loaded), loaded._metadata())) == json.dumps(expected)
    assert refused > 0.9 * len(places)


def test_centers_load_as_clusters_but_not_as_rules(path, orebody):
    clusters = ob.kmeans([[0.0], [1.0], [10.0], [11.0]], 2)
    clusters.write(path)
    clusters.save("model.json")
    for name in (path, "model.json"):
        assert ob.load(name).centers.tolist() == clusters.centers.tolist()
    assert "holds clusters, not rules" in orebody("recommend", path, "cart.txt").said
