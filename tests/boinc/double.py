"""A stand-in for a BOINC project's submission API, with the faults of the real one.

Its volunteers run the worker's own function when a batch is queried. Tests change its attributes
to make them slow, wrong or absent.
"""

import hashlib
import html
import threading
from dataclasses import dataclass, field
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

from orebody import worker
from orebody.engines.boinc import templates

KEY = "5ec2e75ec2e75ec2e75ec2e75ec2e700"
WARNING = "<br />\n<b>Deprecated</b>:  Creation of dynamic property <b>BoincBatch::$n</b><br />\n"
FATAL = "<br />\n<b>Fatal error</b>:  Uncaught mysqli_sql_exception: Duplicate entry<br />\n"
BINARY = "application/octet-stream"


class Refusal(Exception):
    pass


@dataclass
class Job:
    id: int
    name: str
    files: dict
    quorum: int
    status: str = "queued"
    output: bytes = b""


@dataclass
class Batch:
    id: int
    name: str
    state: int = 0
    jobs: list = field(default_factory=list)
    aborted: bool = False


class Double:
    def __init__(self, tls=None):
        self.files, self.batches, self.jobs = {}, {}, {}
        self.calls, self.urls, self.uploads = [], [], []
        self.layout = "moved"
        self.volunteer = self.honest
        """Gives a job's agreed output; None leaves it queued, and a number is an exit status."""
        self.intercept = lambda operation, answer: answer()
        """Wraps each call, and may reply with text or an HTTP status instead."""
        self.tamper = lambda data: data
        self.lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.project = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/test/"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def inputs(self, job):
        return [
            b"".join(self.files[name] for link, name in job.files.items() if link.startswith(kind))
            for kind in ("order", "partition")
        ]

    def honest(self, job):
        return worker.compute(*self.inputs(job))

    def post(self, page, headers, body):
        if page not in ("submit_rpc_handler.php", "job_file.php"):
            return 404
        if len(body) > 8 << 20:
            return _error("can't parse request message: ")
        form = message_from_bytes(f"Content-Type: {headers['Content-Type']}\n\n".encode() + body)
        text, *files = [part.get_payload(decode=True) for part in form.get_payload()]
        request = ElementTree.fromstring(text)
        self.calls.append(request.tag)
        self.last_request = html.escape(text.decode())
        return self.intercept(request.tag, lambda: self._answer(request, files[:20]))

    def _answer(self, request, files):
        try:
            if request.findtext("authenticator") != KEY:
                raise Refusal("bad authenticator")
            reply = getattr(self, request.tag)(*([request, files] if files else [request]))
        except Refusal as refusal:
            reply = _error(refusal)
        end = "" if reply == FATAL else f"</{request.tag}>\n"
        return f'<?xml version="1.0" encoding="ISO-8859-1" ?>\n<{request.tag}>\n{reply}{end}'

    def query_files(self, request):
        names = [name.text for name in request.iter("phys_name")]
        absent = [f"<file>{i}</file>\n" for i, name in enumerate(names) if name not in self.files]
        return f"<absent_files>\n{''.join(absent)}</absent_files>"

    def upload_files(self, request, files):
        names = [name.text for name in request.iter("phys_name")]
        if len(names) != len(files):
            raise Refusal("# of uploaded files doesn't agree with request")
        if any(len(data) > 2 << 20 for data in files):
            raise Refusal("The uploaded file exceeds upload_max_filesize of php.ini.")
        for name, data in zip(names, files, strict=True):
            self.uploads.append(name)
            if self.files.get(name, data) != data:
                raise Refusal(f"file immutability violation for {name}")
            if name in self.files or request.find("batch_id") is not None:
                return FATAL
            self.files[name] = data
        return "<success/>"

    def create_batch(self, request):
        batch = Batch(len(self.batches) + 1, request.findtext("batch_name"))
        self.batches[batch.id] = batch
        return f"<batch_id>{batch.id}</batch_id>"

    def _batch(self, request):
        for batch in self.batches.values():
            wanted = request.findtext(".//batch_id") or request.findtext("batch_name")
            if wanted in (str(batch.id), batch.name):
                return batch
        raise Refusal("no such batch")

    def submit_batch(self, request):
        batch = self._batch(request)
        if batch.state:
            raise Refusal("batch not in init state")
        installed = ElementTree.fromstring(templates.input_template())
        taken = {job.name for job in self.jobs.values()}
        for job in request.iter("job"):
            name, own = job.findtext("name"), job.find("input_template")
            if name in taken:
                raise Refusal(f"create_work failed: MySQL error: Duplicate entry '{name}'")
            template = installed if own is None else own
            links = [link.text for link in template.iter("open_name")]
            files = dict(zip(links, (s.text for s in job.iter("source")), strict=True))
            if not all(file in self.files for file in files.values()):
                raise Refusal("create_work failed: process_input_template: md5_file fopen() failed")
            number = len(self.jobs) + 1
            self.jobs[number] = Job(number, name, files, int(template.findtext(".//min_quorum")))
            batch.jobs.append(self.jobs[number])
        batch.state = 1
        return f"<batch_id>{batch.id}</batch_id>"

    def query_batch(self, request):
        batch = self._batch(request)
        reply = f"{WARNING}<id>{batch.id}</id><state>{batch.state}</state><name>{batch.name}</name>"
        for job in batch.jobs:
            if job.status == "queued" and (output := self.volunteer(job)) is not None:
                job.status, job.output = "done" if isinstance(output, bytes) else "error", output
            canonical = job.id + 5000 if job.status == "done" else 0
            reply += f"<job>\n<id>{job.id}</id><name>{job.name}</name>{WARNING}"
            reply += f"<canonical_instance_id>{canonical}</canonical_instance_id>\n"
            if job.status == "error":
                reply += "<error>too_many_error_results</error>"
                reply += f"<exit_status>{job.output}</exit_status>" * 2
            if job.status == "done":
                reply += "<cpu_time>0.25</cpu_time>"
            reply += f"<status>{job.status}</status></job>\n"
        return reply

    def query_job(self, request):
        job = self.jobs[int(request.findtext("job_id"))]
        return "".join(
            f"<instance><name>{job.name}_{replica}</name><id>{job.id + base}</id></instance>"
            for replica, base in enumerate([9000, 5000])
        )

    def abort_batch(self, request):
        batch = self._batch(request)
        batch.state, batch.aborted = 3, True
        for job in batch.jobs:
            if job.status != "done":
                job.status, job.output = "error", 202
        return "<success>1</success>"

    def retire_batch(self, request):
        batch = self._batch(request)
        batch.state = 4
        for job in batch.jobs:
            job.output = b""
        return f"{WARNING}<success>1</success>"

    def get(self, page, query, headers):
        if page == "get_output3.php":
            if self.layout != "moved" or headers["Cookie"] != f"auth={KEY}":
                return BINARY, b""
            return BINARY, self.tamper(self.jobs[int(query["result_id"]) - 5000].output)
        name = query["result_name"]
        if query["auth_str"] != hashlib.md5((KEY + name).encode()).hexdigest():
            return "ERROR: bad authenticator"
        if self.layout != "kept":
            return "ERROR: no such file"
        return BINARY, self.tamper(
            next(j for j in self.jobs.values() if name == f"{j.name}_1").output
        )


def _error(message):
    return f"<error>\n<error_num>-1</error_num>\n<error_msg>{message}</error_msg>\n</error>\n"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = 1 << 16
    disable_nagle_algorithm = True

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        self._serve(lambda project, page: project.get(page, query, self.headers))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self._serve(lambda project, page: project.post(page, self.headers, body))

    def _serve(self, answer):
        project = self.server.project
        with project.lock:
            project.urls.append(self.path)
            reply = answer(project, urlsplit(self.path).path.removeprefix("/test/"))
        status, (kind, data) = 200, ("text/html", b"")
        if isinstance(reply, int):
            status = reply
        elif isinstance(reply, str):
            data = reply.encode("latin-1")
        else:
            kind, data = reply
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        if 300 <= status < 400:
            self.send_header("Location", f"{project.url}elsewhere")
        self.end_headers()
        # For a missing file, PHP announces no bytes and then prints its warnings.
        self.wfile.write(data or (WARNING.encode() if kind == BINARY else b""))

    def log_message(self, *_):
        pass
