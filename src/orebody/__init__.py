"""Exact data mining for data of any size. Names load on first use, so importing is instant."""

import importlib as _importlib
import typing as _typing
from importlib.util import find_spec as _find_spec

from orebody._version import __version__ as __version__
from orebody.errors import (
    CheckpointError,
    EngineError,
    InputError,
    MissingExtraError,
    OrebodyError,
    OrebodyWarning,
    OutputError,
    TooLargeError,
    UsageError,
    UserFunctionError,
)

if _typing.TYPE_CHECKING:
    from orebody.clusters.api import kmeans
    from orebody.clusters.estimator import KMeans
    from orebody.clusters.result import Clusters, load_clusters
    from orebody.engines.boinc.engine import Boinc
    from orebody.engines.local.engine import Local
    from orebody.engines.precompile import compile_kernels
    from orebody.engines.spark.engine import Spark
    from orebody.patterns.baskets import Baskets, as_baskets, read_baskets
    from orebody.patterns.items.item_table import ItemTable, read_item_table
    from orebody.patterns.items.thresholds import least_count
    from orebody.patterns.itemsets.api import frequent_itemsets
    from orebody.patterns.itemsets.partition import apriori_partition, count_itemsets
    from orebody.patterns.itemsets.result import Itemsets
    from orebody.patterns.rules.api import association_rules
    from orebody.patterns.rules.result import Rules
    from orebody.patterns.sequences.api import frequent_sequences
    from orebody.patterns.sequences.collection import Sequences
    from orebody.patterns.sequences.inputs import as_sequences, read_sequences
    from orebody.patterns.sequences.result import SequentialPatterns
    from orebody.patterns.sequences.rules.api import sequential_rules
    from orebody.patterns.sequences.rules.result import SequentialRules
    from orebody.patterns.subgroups.api import subgroups
    from orebody.patterns.subgroups.result import Subgroups
    from orebody.report.cluster_page import clusters_report
    from orebody.report.cluster_plot import plot_clusters
    from orebody.report.rules_page import rules_report
    from orebody.report.rules_plot import plot_rules
    from orebody.report.subgroups_page import subgroups_report
    from orebody.saved import load
    from orebody.tables.reading import generate, read_table
    from orebody.tables.table import Table

_HOMES = {
    "kmeans": "clusters.api",
    "KMeans": "clusters.estimator",
    "Clusters": "clusters.result",
    "load_clusters": "clusters.result",
    "Boinc": "engines.boinc.engine",
    "Local": "engines.local.engine",
    "compile_kernels": "engines.precompile",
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
    "frequent_sequences": "patterns.sequences.api",
    "Sequences": "patterns.sequences.collection",
    "as_sequences": "patterns.sequences.inputs",
    "read_sequences": "patterns.sequences.inputs",
    "SequentialPatterns": "patterns.sequences.result",
    "sequential_rules": "patterns.sequences.rules.api",
    "SequentialRules": "patterns.sequences.rules.result",
    "subgroups": "patterns.subgroups.api",
    "Subgroups": "patterns.subgroups.result",
    "subgroups_report": "report.subgroups_page",
    "load": "saved",
    "least_count": "patterns.items.thresholds",
    "clusters_report": "report.cluster_page",
    "plot_clusters": "report.cluster_plot",
    "plot_rules": "report.rules_plot",
    "rules_report": "report.rules_page",
    "generate": "tables.reading",
    "read_table": "tables.reading",
    "Table": "tables.table",
}

__all__ = [
    "Baskets",
    "Boinc",
    "CheckpointError",
    "Clusters",
    "EngineError",
    "InputError",
    "ItemTable",
    "Itemsets",
    "KMeans",
    "Local",
    "MissingExtraError",
    "OrebodyError",
    "OrebodyWarning",
    "OutputError",
    "Rules",
    "Sequences",
    "SequentialPatterns",
    "SequentialRules",
    "Spark",
    "Subgroups",
    "Table",
    "TooLargeError",
    "UsageError",
    "UserFunctionError",
    "apriori_partition",
    "as_baskets",
    "as_sequences",
    "association_rules",
    "clusters_report",
    "compile_kernels",
    "count_itemsets",
    "frequent_itemsets",
    "frequent_sequences",
    "generate",
    "kmeans",
    "least_count",
    "load",
    "load_clusters",
    "plot_clusters",
    "plot_rules",
    "read_baskets",
    "read_item_table",
    "read_sequences",
    "read_table",
    "rules_report",
    "sequential_rules",
    "subgroups",
    "subgroups_report",
]
if not _find_spec("sklearn"):  # or `import *` and `help` would fail for want of it
    __all__.remove("KMeans")


def __getattr__(name: str) -> _typing.Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'orebody' has no attribute {name!r}")
    return getattr(_importlib.import_module(f"orebody.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
