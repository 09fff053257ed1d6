"""The double, with just enough of a scheduler to hand a kit's app and jobs to a real client."""

import hashlib
import re
import subprocess
import time
from xml.etree import ElementTree

from tests import needs
from tests.boinc.double import BINARY, Double


def _openssl(*words, data=None):
    command = [needs.program("openssl"), *words]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def _hex_lines(data):
    return "".join(f"{line}\n" for line in re.findall(".{1,64}", data.hex())) + ".\n"


class Scheduler(Double):
    """Sends each job to one client, and takes its output without a second opinion."""

    def __init__(self, kit, folder):
        super().__init__()
        self.volunteer = lambda job: None
        self.seconds, self.outputs = {}, {}
        (self._version,) = kit.glob("apps/orebody/*/*")
        self._output_template = (kit / "templates/orebody_out").read_text()
        self._key = folder / "signing.pem"
        _openssl("genrsa", "-out", self._key, "1024")
        modulus = _openssl("rsa", "-in", self._key, "-noout", "-modulus").decode().split("=")[1]
        self._public_key = "1024\n" + _hex_lines(bytes.fromhex(modulus) + (65537).to_bytes(128))
        self._app = self._app_xml()

    def _file_info(self, name, extra=""):
        data = self.files[name]
        return (
            f"<file_info>\n<name>{name}</name>\n<url>{self.url}download/{name}</url>\n"
            f"<md5_cksum>{hashlib.md5(data).hexdigest()}</md5_cksum>\n"
            f"<nbytes>{len(data)}</nbytes>\n{extra}</file_info>\n"
        )

    def _app_xml(self):
        version = ElementTree.parse(self._version / "version.xml")
        infos = references = ""
        for file in version.iter("file"):
            name = file.findtext("physical_name")
            self.files[name] = (self._version / name).read_bytes()
            digest = hashlib.md5(self.files[name]).hexdigest().encode()
            signature = _hex_lines(_openssl("pkeyutl", "-sign", "-inkey", self._key, data=digest))
            main = "" if file.find("main_program") is None else "<main_program/>"
            signed = f"<file_signature>\n{signature}</file_signature>\n"
            infos += self._file_info(name, signed + ("<executable/>\n" if main else ""))
            references += f"<file_ref>\n<file_name>{name}</file_name>{main}\n</file_ref>\n"
        return (
            f"<app>\n<name>orebody</name>\n</app>\n{infos}<app_version>\n"
            "<app_name>orebody</app_name>\n<version_num>1</version_num>\n"
            f"<platform>{self._version.name}</platform>\n"
            f"<api_version>{version.findtext('api_version')}</api_version>\n"
            f"{references}</app_version>\n"
        )

    def _job_xml(self, job):
        references = "".join(
            f"<file_ref>\n<file_name>{name}</file_name>\n<open_name>{link}</open_name>\n</file_ref>\n"
            for link, name in job.files.items()
        )
        result = (
            f"<result>\n<name>{job.name}</name>\n<wu_name>{job.name}</wu_name>\n"
            f"<report_deadline>{time.time() + 86400}</report_deadline>\n"
            f"<platform>{self._version.name}</platform>\n<version_num>1</version_num>"
        )
        output = (
            re.sub("</?output_template>", "", self._output_template)
            .replace("<OUTFILE_0/>", f"{job.name}_out")
            .replace("<UPLOAD_URL/>", f"{self.url}file_upload_handler")
            .replace("<result>", result)
        )
        return (
            f"{''.join(map(self._file_info, job.files.values()))}<workunit>\n"
            f"<name>{job.name}</name>\n<app_name>orebody</app_name>\n"
            "<rsc_fpops_est>1e9</rsc_fpops_est>\n<rsc_fpops_bound>1e17</rsc_fpops_bound>\n"
            "<rsc_memory_bound>5e8</rsc_memory_bound>\n<rsc_disk_bound>1e9</rsc_disk_bound>\n"
            f"{references}</workunit>\n{output}"
        )

    def get(self, page, query, headers):
        if page == "":
            return f"<scheduler>{self.url}schedule</scheduler>\n"
        if page.startswith("download/"):
            return BINARY, self.files[page.removeprefix("download/")]
        return super().get(page, query, headers) if page.startswith("get_output") else 404

    def post(self, page, headers, body):
        if page == "schedule":
            return self._schedule(body.decode())
        if page == "file_upload_handler":
            head, _, data = body.partition(b"<data>\n")
            self._job(re.search(rb"<name>(.*)_out</name>", head)[1].decode()).output = data
            return "<data_server_reply>\n<status>0</status>\n</data_server_reply>\n"
        return super().post(page, headers, body)

    def _job(self, name):
        return next(job for job in self.jobs.values() if job.name == name)

    def _schedule(self, request):
        reply = ""
        for text in re.findall("<result>.*?</result>", request, re.DOTALL):
            fields = dict(re.findall(r"<(name|exit_status|final_cpu_time)>(.*?)<", text)[::-1])
            job = self._job(fields["name"])
            self.seconds[job.id] = float(fields["final_cpu_time"])
            self.outputs[job.id] = job.output
            if fields["exit_status"] == "0":
                job.status = "done"
            else:
                job.status, job.output = "error", int(fields["exit_status"])
            print(text)
            reply += f"<result_ack>\n<name>{job.name}</name>\n</result_ack>\n"
        if "<code_sign_key>" not in request:
            reply += f"<code_sign_key>\n{self._public_key}</code_sign_key>\n"
        for job in self.jobs.values():
            if job.status == "queued":
                job.status = "in_progress"
                reply += self._job_xml(job)
        return (
            "<scheduler_reply>\n<project_name>test</project_name>\n<hostid>1</hostid>\n"
            "<next_rpc_delay>1</next_rpc_delay>\n"
            f"{self._app}{reply}</scheduler_reply>\n"
        )
