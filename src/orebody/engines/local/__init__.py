"""The local engine: threads in this process, and disk for what memory cannot hold."""
