"""Exact data mining for data of any size. Names load on first use, so importing is instant."""

import importlib
from typing import TYPE_CHECKING, Any

from orebody._version import __version__ as __version__
from orebody.errors import CheckpointError as CheckpointError
from orebody.errors import EngineError as EngineError
from orebody.errors import InputError as InputError
from orebody.errors import MissingExtraError as MissingExtraError
from orebody.errors import OrebodyError as OrebodyError
from orebody.errors import OrebodyWarning as OrebodyWarning
from orebody.errors import OutputError as OutputError
from orebody.errors import TooLargeError as TooLargeError
from orebody.errors import UsageError as UsageError
from orebody.errors import UserFunctionError as UserFunctionError

if TYPE_CHECKING:
    from orebody.clusters.api import kmeans as kmeans
    from orebody.clusters.estimator import KMeans as KMeans
    from orebody.clusters.result import Clusters as Clusters
    from orebody.clusters.result import load_clusters as load_clusters
    from orebody.engines.boinc.engine import Boinc as Boinc
    from orebody.engines.local.engine import Local as Local
    from orebody.engines.spark.engine import Spark as Spark
    from orebody.patterns.baskets import Baskets as Baskets
    from orebody.patterns.baskets import as_baskets as as_baskets
    from orebody.patterns.baskets import read_baskets as read_baskets
    from orebody.patterns.items.item_table import ItemTable as ItemTable
    from orebody.patterns.items.item_table import read_item_table as read_item_table
    from orebody.patterns.items.thresholds import least_count as least_count
    from orebody.patterns.itemsets.api import frequent_itemsets as frequent_itemsets
    from orebody.patterns.itemsets.partition import apriori_partition as apriori_partition
    from orebody.patterns.itemsets.partition import count_itemsets as count_itemsets
    from orebody.patterns.itemsets.result import Itemsets as Itemsets
    from orebody.patterns.rules.api import association_rules as association_rules
    from orebody.patterns.rules.result import Rules as Rules
    from orebody.patterns.rules.saved import load as load
    from orebody.report.cluster_page import clusters_report as clusters_report
    from orebody.report.cluster_plot import plot_clusters as plot_clusters
    from orebody.report.rules_page import rules_report as rules_report
    from orebody.tables.reading import generate as generate
    from orebody.tables.reading import read_table as read_table
    from orebody.tables.table import Table as Table

_HOMES = {
    "kmeans": "clusters.api",
    "KMeans": "clusters.estimator",
    "Clusters": "clusters.result",
    "load_clusters": "clusters.result",
    "Boinc": "engines.boinc.engine",
    "Local": "engines.local.engine",
    "Spark": "engines.spark.engine",
    "Baskets": "patterns.baskets",
    "as_baskets": "patterns.baskets",
    "read_baskets": "patterns.baskets",
    "Itemsets": "patterns.itemsets.result",
    "frequent_itemsets": "patterns.itemsets.api",
    "apriori_partition": "patterns.itemsets.partition",
    "count_itemsets": "patterns.itemsets.partition",
    "association_rules": "patterns.rules.api",
    "ItemTable": "patterns.items.item_table",
    "read_item_table": "patterns.items.item_table",
    "Rules": "patterns.rules.result",
    "load": "patterns.rules.saved",
    "least_count": "patterns.items.thresholds",
    "clusters_report": "report.cluster_page",
    "plot_clusters": "report.cluster_plot",
    "rules_report": "report.rules_page",
    "generate": "tables.reading",
    "read_table": "tables.reading",
    "Table": "tables.table",
}

__all__ = [*(name for name in globals() if name.endswith(("Error", "Warning"))), *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'orebody' has no attribute {name!r}")
    return getattr(importlib.import_module(f"orebody.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
