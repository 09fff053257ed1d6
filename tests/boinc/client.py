"""The real BOINC client, attached to one project on loopback and to nothing else."""

import contextlib
import os
import subprocess
import time
from urllib.parse import urlsplit

import psutil

from tests import needs

_OPTIONS = """<cc_config><options>
<dont_contact_ref_site>1</dont_contact_ref_site><no_info_fetch>1</no_info_fetch>
<allow_multiple_clients>1</allow_multiple_clients><skip_cpu_benchmarks>1</skip_cpu_benchmarks>
<no_gpus>1</no_gpus><suppress_net_info>1</suppress_net_info><ncpus>1</ncpus>
<dont_use_vbox>1</dont_use_vbox><no_priority_change>1</no_priority_change>
</options></cc_config>
"""
_PREFERENCES = """<global_preferences>
<suspend_cpu_usage>0</suspend_cpu_usage><run_on_batteries>1</run_on_batteries>
<run_if_user_active>1</run_if_user_active><leave_apps_in_memory>1</leave_apps_in_memory>
<cpu_usage_limit>100</cpu_usage_limit><disk_min_free_gb>0.1</disk_min_free_gb>
</global_preferences>
"""
_URLS = "client_download_url", "client_version_check_url", "network_test_url"


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return result


class Client:
    def __init__(self, folder, url, key, own_app=None):
        """`own_app` holds the text of files that take the place of the project's app."""
        program = needs.program("boinc")
        self.folder, self.url = folder, url
        folder.mkdir()
        (folder / "cc_config.xml").write_text(_OPTIONS)
        (folder / "global_prefs_override.xml").write_text(_PREFERENCES)
        urls = "".join(f"<{name}>{url}</{name}>\n" for name in _URLS)
        (folder / "nvc_config.xml").write_text(f"<nvc_config>\n{urls}</nvc_config>\n")
        address = urlsplit(url)
        name = f"{address.netloc}{address.path.rstrip('/')}".replace(":", "_").replace("/", "_")
        (folder / f"account_{name}.xml").write_text(
            f"<account>\n<master_url>{url}</master_url>\n"
            f"<authenticator>{key}</authenticator>\n</account>\n"
        )
        for file, text in (own_app or {}).items():
            path = folder / "projects" / name / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)
        # A volunteer has no Python and no proxy; the control socket is a file, not a port.
        with (folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [program, "--dir", folder, "--gui_rpc_unix_domain"],
                env={"PATH": os.defpath},
                stdout=log,
                stderr=log,
            )

    def command(self, *words):
        command = [needs.program("boinccmd"), "--unix_domain", *words]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True).stdout

    def computing(self):
        """The process in which the frozen worker computes, if it is running."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in psutil.Process(self.process.pid).children(recursive=True):
                if process.name() == process.parent().name() == "orebody-worker":
                    return process

    def close(self):
        self.process.terminate()
        self.process.wait(60)
        print(self.log())

    def log(self):
        return (self.folder / "log").read_text(errors="replace")
