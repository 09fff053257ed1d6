"""Baskets as plain Python, read straight from their partitions."""

import pyarrow as pa

import orebody as ob


def partitions(baskets, ids=False, engine=None, **settings):
    engine = engine or ob.Local(**settings)
    return [part.table for part in engine.collect(ob.as_baskets(baskets).partitions(engine, ids))]


def sets(baskets, **settings):
    """Also checks the form that mining relies on."""
    found = []
    for table in partitions(baskets, **settings):
        (lists,) = table.column("items").chunks
        lists.validate(full=True)
        assert lists.type.value_type.index_type == pa.int32()
        names = lists.values.dictionary.to_pylist()
        assert len(set(names)) == len(names)
        assert None not in names
        found += [set(basket) for basket in lists.to_pylist()]
    return found


def ids(baskets):
    return [key for table in partitions(baskets, ids=True) for key in table["basket"].to_pylist()]
