"""The jobs whose results and checkpoints are kept from each release. Paths are relative."""

MEMORY = ["--memory", "1GB", "--quiet"]
_MINING = ["itemsets", "baskets.txt", "--min-count", "6", "--partitions", "3"]

CHECKPOINTED = {
    "son": [*_MINING, "--algorithm", "son"],
    "apriori": [*_MINING, "--algorithm", "apriori"],
    "eclat": [*_MINING, "--algorithm", "eclat", "--kind", "closed"],
    "rules": ["rules", "orders.csv", "--basket", "order", "--item", "item", "--top", "20"],
    "kmeans": ["kmeans", "points.csv", "-k", "3", "--standardize", "--partitions", "3"],
}
ON_BOINC = [*_MINING, "--algorithm", "son", "--engine", "boinc"]
SAVED = {
    "itemsets.parquet": ["itemsets", "baskets.txt", "--min-count", "6", "-o"],
    "rules.parquet": ["rules", "baskets.txt", "--min-count", "6", "--min-confidence", "0.4", "-o"],
    "centers.parquet": ["kmeans", "points.csv", "-k", "3", "--standardize", "-o"],
    "model.json": ["kmeans", "points.csv", "-k", "3", "--standardize", "--save-model"],
}

_EVENTS = ["events.csv", "--sequence", "customer", "--time", "day", "--item", "item"]
_ORDERS = ["orders.csv", "--basket", "order", "--item", "item"]
_SEQUENCES = [*_EVENTS, "--min-count", "6", "--max-size", "3", "--max-gap", "2d"]

RESULTS_SINCE_0_3 = {
    "sequences.parquet": ["sequences", *_SEQUENCES],
    "sequential-rules.parquet": ["rules", *_SEQUENCES],
    "subgroups.parquet": ["subgroups", "events.csv", "--target", "item = 'tea'", "--no-prune"],
}
MODELS_SINCE_0_3 = {
    "cosine.json": ["kmeans", *_ORDERS, "--metric", "cosine"],
    "categories.json": ["kmeans", "events.csv", "--columns", "price", "--categories", "item"],
}
