"""The operations of BOINC's remote job submission API that the engine uses."""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from orebody.engines.boinc import templates
from orebody.engines.boinc.transport import (
    OutageError,
    RejectedError,
    Transport,
    element,
    value,
    values,
)

REQUEST_BYTES = (8 << 20) - (64 << 10)
"""PHP's default limit on a request, less room for the envelope."""
_FILES_PER_UPLOAD = 20
_NAMES_PER_QUERY = 5000
_JOBS, _FILES = "submit_rpc_handler.php", "job_file.php"


class BatchState(IntEnum):
    NEW = 0
    IN_PROGRESS = 1
    COMPLETE = 2
    ABORTED = 3
    RETIRED = 4
    EXPIRED = 5


class RemoteJob(NamedTuple):
    """A unit as the project reports it."""

    id: int
    status: str
    """`queued`, `in_progress`, `done` or `error`."""
    result: int
    """The id of the replica that a quorum confirmed, or 0."""
    seconds: float
    errors: str


class RemoteBatch(NamedTuple):
    """A batch as the project reports it, with its jobs by name."""

    id: int
    state: int
    jobs: dict[str, RemoteJob]


class JobLimits(NamedTuple):
    """What each job of a batch may use, in the names of BOINC's `job_params`."""

    delay_bound: int
    rsc_memory_bound: int
    rsc_disk_bound: int
    rsc_fpops_est: int = 10**12
    rsc_fpops_bound: int = 10**17
    """A search's length cannot be told beforehand, so only the deadline limits it."""


def job_xml(name: str, task: Sequence[str], partition: Sequence[str], replicas: int) -> str:
    """Describe a job, given its uploaded files. It has its own template if the kit's won't do."""
    files = "".join(
        f"<input_file><mode>local_staged</mode>{element('source', piece)}</input_file>"
        for piece in [*task, *partition]
    )
    template = templates.input_template(len(task), len(partition), replicas)
    if template == templates.input_template():
        template = ""
    return f"<job>{element('name', name)}{template}{files}</job>\n"


class Project:
    """A BOINC project, as one account sees it."""

    def __init__(self, transport: Transport) -> None:
        self._transport, self._call = transport, transport.call
        self.url = transport.url

    @property
    def has_answered(self) -> bool:
        return self._transport.has_answered

    def upload(self, files: Sequence[Path]) -> None:
        """Send the files that the project lacks. Sending one that it has is a fatal error there."""
        for group in _uploads(self._absent(files)):
            try:
                self._call(_FILES, "upload_files", _names(group), [f.read_bytes() for f in group])
            except (OutageError, RejectedError):
                # Another submitter, or a request of ours that was cut off, may have sent them.
                if self._absent(group):
                    raise

    def _absent(self, files: Sequence[Path]) -> list[Path]:
        absent = []
        for start in range(0, len(files), _NAMES_PER_QUERY):
            asked = files[start : start + _NAMES_PER_QUERY]
            indices = set(values("file", self._call(_FILES, "query_files", _names(asked))))
            absent += [file for index, file in enumerate(asked) if str(index) in indices]
        return absent

    def create_batch(self, name: str) -> int:
        request = element("app_name", templates.APP) + element("batch_name", name)
        return int(_number("batch_id", self._call(_JOBS, "create_batch", request)))

    def submit(self, batch: int, jobs: Iterable[str], limits: JobLimits) -> None:
        params = "".join(element(name, bound) for name, bound in limits._asdict().items())
        request = [
            element("batch_id", batch),
            element("app_name", templates.APP),
            element("input_template_filename", templates.INPUT_TEMPLATE),
            f"<job_params>{params}</job_params>",
            *jobs,
        ]
        self._call(_JOBS, "submit_batch", f"<batch>{''.join(request)}</batch>")

    def find_batch(self, name: str, batch: int | None) -> RemoteBatch | None:
        """The batch of this name. A project restored from a backup may reuse its id."""
        request = element("batch_id", batch) if batch else element("batch_name", name)
        try:
            reply = self._call(_JOBS, "query_batch", request + element("get_job_details", 1))
        except RejectedError as error:
            if "no such batch" in str(error) or "not owner" in str(error):
                return None
            raise
        head = reply.partition("<job>")[0]
        if value("name", head) != name:
            return None
        jobs = {value("name", job): _job(job) for job in values("job", reply)}
        return RemoteBatch(int(_number("id", head)), int(_number("state", head)), jobs)

    def abort(self, batch: int) -> None:
        self._call(_JOBS, "abort_batch", element("batch_id", batch))

    def retire(self, batch: int) -> None:
        self._call(_JOBS, "retire_batch", element("batch_id", batch))

    def downloads(self, job: RemoteJob, limit: int) -> Iterator[bytes]:
        """Download from each place where the job's output may be. The caller must check the bytes.

        An assimilator may have moved the file to `results/`; until then it is in the upload tree.
        """
        moved = {"action": "get_file", "result_id": job.result, "index": 0, "download": 1}
        yield self._transport.download("get_output3.php", moved, limit, login=True)
        for replica in values(
            "instance", self._call(_JOBS, "query_job", element("job_id", job.id))
        ):
            if value("id", replica) == str(job.result):
                name = value("name", replica)
                kept = {"cmd": "result_file", "result_name": name, "file_num": 0}
                kept["auth_str"] = self._transport.signature(name)
                yield self._transport.download("get_output.php", kept, limit, login=False)


def _names(files: Iterable[Path]) -> str:
    return "".join(element("phys_name", file.name) for file in files)


def _uploads(files: Iterable[Path]) -> Iterator[list[Path]]:
    group, room = list[Path](), REQUEST_BYTES
    for file in files:
        size = file.stat().st_size
        if size > room or len(group) == _FILES_PER_UPLOAD:
            yield group
            group, room = [], REQUEST_BYTES
        group.append(file)
        room -= size
    if group:
        yield group


def _job(job: str) -> RemoteJob:
    exits = [f"exit status {status}" for status in sorted(set(values("exit_status", job)))]
    return RemoteJob(
        id=int(_number("id", job)),
        status=value("status", job),
        result=int(_number("canonical_instance_id", job)),
        seconds=_number("cpu_time", job) if "<cpu_time>" in job else 0.0,
        errors=", ".join([*values("error", job), *exits]).replace("_", " "),
    )


def _number(name: str, reply: str) -> float:
    try:
        return float(value(name, reply))
    except ValueError:
        raise OutageError(f"The project's reply has no {name}.") from None
