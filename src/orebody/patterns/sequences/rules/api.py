"""`sequential_rules`, the way in to rules about what comes next."""

from dataclasses import fields, replace
from typing import Any, cast

from orebody.engines.default import engine_for
from orebody.engines.protocol import Engine
from orebody.errors import UsageError
from orebody.patterns.items import remarks
from orebody.patterns.items.thresholds import Share
from orebody.patterns.jobs import MINING
from orebody.patterns.rules.api import with_items_meant
from orebody.patterns.rules.request import RuleKeywords, check_options
from orebody.patterns.sequences.inputs import as_sequences
from orebody.patterns.sequences.job import SequenceJob
from orebody.patterns.sequences.request import SequenceRequest
from orebody.patterns.sequences.rules.build import finished, top_rules
from orebody.patterns.sequences.rules.candidates import RuleFinder
from orebody.patterns.sequences.rules.result import SequentialRules


def sequential_rules(
    sequences: Any,
    min_support: Share | None = None,
    *,
    by_category: bool = False,
    engine: Engine | None = None,
    **options: Any,
) -> SequentialRules:
    """Every rule "after these events come those items" that meets the thresholds.

    A rule is a frequent pattern of several events, cut before its last. It takes the keywords of
    `frequent_sequences`, and those that `association_rules` describes. `top` counts rules.

    >>> visits = [["tea", "pot"], ["tea", "cup", "pot"], ["tea"]]
    >>> rules = sequential_rules(visits, min_count=1, min_confidence=0.6, max_size=2)
    >>> [(rule["antecedent"], rule["consequent"], rule["count"]) for rule in rules]
    [([['tea']], ['pot'], 2), ([['cup']], ['pot'], 1)]
    """
    if options.keys() & {"sequence", "time", "item"}:
        raise UsageError(
            "Make the sequences first, as in\n"
            'ob.Table(lines).sequences(sequence="customer", time="day", item="product").'
        )
    mining = {x.name: options.pop(x.name) for x in fields(SequenceRequest) if x.name in options}
    request = SequenceRequest(min_support, **mining)
    checked = check_options(cast(RuleKeywords, options))
    checked = checked._replace(best=request.take_top(checked.sort_by))
    if request.max_size == 1:
        raise UsageError("A rule has at least 2 items, so --max-size must be 2 or more.")
    if request.top and request.kind == "maximal":
        raise UsageError("Rules from maximal patterns need a threshold, and no --top.")
    baskets = as_sequences(sequences)._baskets
    engine = engine_for(baskets, engine or baskets.engine)
    baskets, checked = with_items_meant(baskets, request, checked, by_category)
    # The smaller patterns are the rules' sides, so they are mined whatever the least size.
    smallest, request = request.min_size, replace(request, min_size=1)
    identity = {**vars(request), "sequences": baskets.settings, "rules": True}
    with engine.job(MINING, identity, baskets.source):
        job = SequenceJob(engine, baskets, request)
        if request.top:
            finder, rules = top_rules(job, checked, request.top, smallest)
        else:
            finder = RuleFinder(job.mine(job.floor), checked)
            rules = finder.candidates(smallest)
        if not len(finder.found):
            remarks.on_empty_answer(job.item_counts, job.floor, "sequence")
        return finished(finder, rules, by_category, request.top)
