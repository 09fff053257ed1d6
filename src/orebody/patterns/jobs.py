"""What the miners declare to an engine about their jobs."""

from orebody.engines.protocol import JobKind

MINING = JobKind("mining", resumable=True, why_not_portable=None)
