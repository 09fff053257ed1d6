"""The table jobs in each library. Run as `table_jobs.py LIBRARY JOB FOLDER OUT [MEMORY]`."""

import sys
from pathlib import Path
from typing import Any

LINES = {
    "id": "BIGINT",
    "basket": "BIGINT",
    "item": "VARCHAR",
    "quantity": "BIGINT",
    "price": "DOUBLE",
    "day": "DATE",
    "store": "VARCHAR",
}
BASKETS = {"basket": "BIGINT", "customer": "BIGINT", "channel": "VARCHAR"}

SQL = {
    "sort": "FROM lines ORDER BY price, id",
    "group": "SELECT basket, sum(price) AS price_sum, count(*) AS count FROM lines "
    "GROUP BY basket ORDER BY basket",
    "median": "SELECT median(price) AS price_median FROM lines",
    "join": "FROM lines JOIN baskets USING (basket) ORDER BY id",
    "join, any order": "FROM lines JOIN baskets USING (basket)",
    "baskets": "SELECT basket, list(item) AS items FROM lines GROUP BY basket ORDER BY basket",
    "window": "SELECT *, row_number() OVER (PARTITION BY store ORDER BY price, id) AS place "
    "FROM lines ORDER BY id",
    "running": "SELECT *, sum(quantity) OVER (PARTITION BY item ORDER BY day, id "
    "ROWS UNBOUNDED PRECEDING)::BIGINT AS total FROM lines ORDER BY id",
    "arg_max": "SELECT basket, arg_max(item, (price, -id)) AS dearest FROM lines "
    "GROUP BY basket ORDER BY basket",
    "semi": "FROM lines SEMI JOIN (FROM baskets WHERE channel = 'web') USING (basket) ORDER BY id",
    "pivot": "PIVOT lines ON quantity USING max(price) GROUP BY item ORDER BY item",
    "unpivot": "UNPIVOT (SELECT id, basket, quantity FROM lines) ON basket, quantity "
    "INTO NAME variable VALUE value",
    "sample": "FROM lines USING SAMPLE 10% (bernoulli, 0)",
}


def with_orebody(job: str, folder: Path, out: str, memory: str | None = None) -> None:
    import orebody as ob

    lines = ob.read_table(folder / "lines.csv", engine=ob.Local(memory=memory))
    plans = {
        "sort": lambda: lines.sort_by("price"),
        "group": lambda: lines.group_by("basket").agg("sum(price)", "count(*)"),
        "median": lambda: lines.agg("median(price)"),
        "join": lambda: lines.join(ob.read_table(folder / "baskets.csv"), "basket"),
        "baskets": lambda: lines.baskets(basket="basket", item="item"),
        "window": lambda: lines.with_columns(
            place="row_number() over (partition by store order by price)"
        ),
        "running": lambda: lines.with_columns(
            total="sum(quantity) over (partition by item order by day rows unbounded preceding)"
        ),
        "arg_max": lambda: lines.group_by("basket").agg(dearest="arg_max(item, price)"),
        "semi": lambda: lines.join(
            ob.read_table(folder / "baskets.csv").where("channel = 'web'"), "basket", "semi"
        ),
        "pivot": lambda: lines.pivot("quantity", index="item", values="max(price)"),
        "unpivot": lambda: lines.unpivot("basket,quantity", index="id"),
        "sample": lambda: lines.sample(fraction=0.1),
    }
    plans[job.partition(",")[0]]().write(out)


def connect(folder: Path) -> Any:
    import duckdb

    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    for name, types in [("lines", LINES), ("baskets", BASKETS)]:
        path = str(folder / f"{name}.csv")
        connection.read_csv(path, auto_detect=False, header=True, columns=types).create_view(name)
    return connection


def with_duckdb(job: str, folder: Path, out: str) -> None:
    connect(folder).sql(SQL[job]).write_parquet(out)


def with_dask(job: str, folder: Path, out: str) -> None:
    import dask.dataframe as dd
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    names = {"BIGINT": "int64", "DOUBLE": "float64"}

    def read(name: str, types: dict[str, str]) -> dd.DataFrame:
        dtypes = {column: names.get(kind, "string[pyarrow]") for column, kind in types.items()}
        return dd.read_csv(folder / f"{name}.csv", dtype=dtypes)

    lines = read("lines", LINES)
    if job == "sort":
        lines.sort_values(["price", "id"]).to_parquet(out, write_index=False)
    elif job == "group":
        groups = lines.groupby("basket").agg(price_sum=("price", "sum"), count=("price", "size"))
        groups.compute().sort_index().reset_index().to_parquet(out)
    elif job == "median":
        # Dask's own median is approximate, so the column goes to pandas.
        pd.DataFrame({"price_median": [lines["price"].compute().median()]}).to_parquet(out)
    elif job.startswith("join"):
        joined = lines.merge(read("baskets", BASKETS), on="basket")
        (joined.sort_values("id") if job == "join" else joined).to_parquet(out, write_index=False)
    else:
        lists = lines.groupby("basket")["item"].agg(list).compute().sort_index()
        pq.write_table(pa.table({"basket": lists.index, "items": lists.tolist()}), out)


if __name__ == "__main__":
    library, job, folder, *rest = sys.argv[1:]
    globals()[f"with_{library}"](job, Path(folder), *rest)
