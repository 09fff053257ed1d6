"""Mining on the volunteers of a BOINC project.

The submitter is the machine that makes the call. BOINC calls a unit a job, a stage a batch, and
one volunteer's run of a unit a replica or a result.

- On the submitter, `engine` turns each stage of a portable task into a `workload`. A `submission`
  sends that to the `project`, and records its progress in the `ledger`.
- On a volunteer's machine, `orebody.worker` runs one unit in a `slot` of the BOINC client.
- Between them travel `unit_files`: tables as `flatten` lays them out, each in an `envelope`.
- For the project's operator, `kit` writes the worker (`freeze`), the `templates` and `install`.
"""
