"""What the submitter, the project and the worker must agree on: names, sizes and templates."""

APP = "orebody"
INPUT_TEMPLATE = "orebody_unit_in"
"""Not `orebody_in`: under that name BOINC would hold every job to one number of files."""
OUTPUT_TEMPLATE = "orebody_out"

TASK, PARTITION, OUTPUT = "order", "partition", "output"
"""Names in the worker's folder. Inputs come in pieces: `partition_0`, `partition_1` and so on.
These names are fixed, so that a worker of any release can say that it needs replacing."""

REPLICAS = 2
PIECE_BYTES = 2 << 20
"""PHP's default limit on an uploaded file."""
MAX_PIECES = 90
"""`create_work` splits a job's line into at most 100 words, and does not check."""
MAX_OUTPUT_BYTES = 1 << 30

# The project keeps an input because other jobs share it, and volunteers keep it for later stages.
_FILE_INFO = (
    "<file_info>\n<no_delete/>\n<sticky/>\n"
    "<sticky_lifetime>604800</sticky_lifetime>\n</file_info>\n"
)


def input_template(
    task_pieces: int = 1, partition_pieces: int = 1, replicas: int = REPLICAS
) -> str:
    names = [f"{TASK}_{index}" for index in range(task_pieces)]
    names += [f"{PARTITION}_{index}" for index in range(partition_pieces)]
    references = "".join(f"<file_ref><open_name>{name}</open_name></file_ref>\n" for name in names)
    return f"""<input_template>
{_FILE_INFO * len(names)}<workunit>
{references}<min_quorum>{replicas}</min_quorum>
<target_nresults>{replicas}</target_nresults>
<max_error_results>{replicas + 2}</max_error_results>
<max_success_results>{replicas + 4}</max_success_results>
<max_total_results>{replicas + 10}</max_total_results>
</workunit>
</input_template>
"""


def output_template() -> str:
    return f"""<output_template>
<file_info>
<name><OUTFILE_0/></name>
<generated_locally/>
<upload_when_present/>
<max_nbytes>{file_bytes(MAX_OUTPUT_BYTES)}</max_nbytes>
<url><UPLOAD_URL/></url>
</file_info>
<result>
<file_ref>
<file_name><OUTFILE_0/></file_name>
<open_name>{OUTPUT}</open_name>
</file_ref>
<report_immediately/>
</result>
</output_template>
"""


def file_bytes(output_bytes: int) -> int:
    """The longest file whose tables hold `output_bytes`, allowing for its header."""
    return output_bytes + (16 << 20)
