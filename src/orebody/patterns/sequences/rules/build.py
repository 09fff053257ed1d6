"""From patterns to finished sequential rules."""

from typing import cast

import numpy as np
import pyarrow as pa

from orebody._support import progress
from orebody._support.arrays import to_arrow
from orebody._support.wording import counted
from orebody.errors import TooLargeError
from orebody.patterns.items.lookup import item_lookup
from orebody.patterns.jobs import MINING
from orebody.patterns.rules.apply.evaluating import without_nan
from orebody.patterns.rules.build import arranged, provenance_of
from orebody.patterns.rules.measures import COUNTS
from orebody.patterns.rules.request import RuleOptions
from orebody.patterns.rules.sides import SIDES
from orebody.patterns.sequences.job import SequenceJob
from orebody.patterns.sequences.packed import nested
from orebody.patterns.sequences.rules.candidates import Candidates, RuleFinder
from orebody.patterns.sequences.rules.result import SequentialRules
from orebody.tables.result import held

_MOST_PATTERNS_FOR_THE_TOP = 1 << 20


def finished(
    finder: RuleFinder, rules: Candidates, by_category: bool, top: int | None = None
) -> SequentialRules:
    """Prune, measure, rank and name the rules, as far as the options ask."""
    found, options, tested = finder.found, finder.options, len(rules)
    if len(found) and not tested:
        progress.warn("No rule meets these thresholds. Try a lower --min-confidence or support.")
    provenance = provenance_of(found.frequent, found.settings, options, by_category)
    least = int(rules.counts[0, -1]) if tested else found.min_count
    comparisons = max(1, tested) if options.correction == "bonferroni" else 1
    if options.significance is not None:
        provenance = provenance._replace(significance=options.significance, n_tested=tested)
        rules = finder.pruned(rules, level := options.significance / comparisons)
        progress.note(
            f"Pruning kept {len(rules):,} of {counted(tested, 'rule')}: those "
            f"that beat each simpler version at p <= {level:.2g}."
        )
    waits, unit = np.full(len(rules), np.nan), ""
    if finder.matcher:
        with found.engine.job(MINING, {}):
            waits, unit = finder.matcher.waits(rules.lists(0, 2), rules.counts[0])
    else:
        progress.warn("These patterns were loaded without their sequences, so no wait is known.")
    lookup = item_lookup(found.frequent.items)
    measured = rules.measured(found.n_sequences, comparisons)
    figures = [*measured.counts, *map(measured.measure, options.measures)]
    table = pa.Table.from_arrays(
        [
            nested(rules.lists(0, 1), lookup),
            nested(rules.lists(1, 2), lookup).flatten(),
            *map(to_arrow, figures),
            without_nan(waits),
        ],
        [*SIDES, *COUNTS, *options.measures, "median_wait"],
    )
    more = {"sequential": True, "time_unit": unit, "top": top}
    settings = provenance.settings | {name: value for name, value in more.items() if value}
    provenance = provenance._replace(settings=settings)
    if top:
        provenance = provenance._replace(min_count=least, order="count")
    made = SequentialRules(held(table), provenance)
    return cast(SequentialRules, arranged(made, found.frequent.items, options))


def top_rules(
    job: SequenceJob, options: RuleOptions, top: int, min_size: int
) -> tuple[RuleFinder, Candidates]:
    """The `top` most frequent rules, with ties. More and more patterns are mined until they are
    enough, and every rule above the last threshold is then among them."""
    best, patterns = None, 4 * top
    while True:
        count = job.count_of_top(patterns)
        try:
            most = 4 * _MOST_PATTERNS_FOR_THE_TOP if best else None
            finder = RuleFinder(job.mine(count, most), options)
        except TooLargeError:
            if best is None:
                raise
            break
        best = finder, (rules := finder.candidates(min_size))
        if len(rules) >= top:
            return finder, rules.kept(rules.counts[0] >= rules.counts[0, top - 1])
        if count == job.floor:
            return best
        if (patterns := 4 * max(patterns, len(finder.found))) > _MOST_PATTERNS_FOR_THE_TOP:
            break
    progress.warn(
        f"Only {counted(len(best[1]), 'rule')} reach a count of {best[0].found.min_count:,}, "
        "and below that the patterns are very many. Try a lower --min-confidence."
    )
    return best
