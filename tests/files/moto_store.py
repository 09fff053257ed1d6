"""An S3 server on loopback, which lists its requests and fails some of them on purpose.

It denies the key `stranger` everything, and the key `guest` writing. The second part of an upload
fails if the object's name has `broken` in it, and is late if it has `slow`.
"""

import itertools
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

SECRET = "dummy/Secret+Key"
_buckets = itertools.count()


class Bucket:
    def __init__(self, port, log):
        from pyarrow.fs import S3FileSystem

        self.name, self.endpoint, self._log = f"shop-{next(_buckets)}", f"127.0.0.1:{port}", log
        self._files = S3FileSystem(
            endpoint_override=self.endpoint,
            scheme="http",
            region="us-east-1",
            access_key="fixture",
            secret_key=SECRET,
            allow_bucket_creation=True,
        )
        self._files.create_dir(self.name)

    def url(self, key, user="dummyUser", bucket=None, endpoint=None):
        options = f"endpoint_override={endpoint or self.endpoint}&scheme=http&region=us-east-1"
        return f"s3://{user}:{SECRET}@{bucket or self.name}/{key}?{options}"

    def put(self, key, data):
        with self._files.open_output_stream(f"{self.name}/{key}", compression=None) as stream:
            stream.write(data.encode() if isinstance(data, str) else data)
        return self.url(key)

    def get(self, key):
        with self._files.open_input_file(f"{self.name}/{key}") as stream:
            return stream.read()

    def keys(self):
        from pyarrow.fs import FileSelector

        found = self._files.get_file_info(FileSelector(self.name, recursive=True))
        return sorted(each.path.partition("/")[2] for each in found if each.is_file)

    def requests(self):
        """The user, method and target of each that the product has made for this bucket."""
        rows = [line.split(" ", 2) for line in self._log.read_text().splitlines()]
        own = re.compile(rf"/{self.name}\b").match
        return [row for row in rows if row[0] != "fixture" and own(row[2])]


@pytest.fixture(scope="session")
def _store_server(tmp_path_factory):
    log = tmp_path_factory.mktemp("store") / "requests"
    with subprocess.Popen([sys.executable, __file__, log], stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline()), log
        finally:
            server.kill()


@pytest.fixture
def store(_store_server):
    """A new, empty bucket."""
    return Bucket(*_store_server)


def _serve(log):
    import logging

    from moto.server import create_backend_app
    from werkzeug.serving import make_server
    from werkzeug.wrappers import Request, Response

    moto = create_backend_app("s3")

    def app(environ, respond):
        request = Request(environ, shallow=True)
        user = re.search(r"Credential=(\w+)|$", request.headers.get("Authorization", ""))[1]
        with log.open("a") as file:
            file.write(f"{user} {request.method} {request.full_path}\n")
        second_part = request.args.get("partNumber") == "2"
        if second_part and "slow" in request.path:
            time.sleep(1)
        writing = request.method not in ("GET", "HEAD")
        broken = second_part and "broken" in request.path
        if user == "stranger" or (user == "guest" and writing) or broken:
            Request(environ).get_data()
            return Response("<Error><Code>AccessDenied</Code></Error>", 403)(environ, respond)
        return moto(environ, respond)

    logging.disable()
    server = make_server("127.0.0.1", 0, app, threaded=True)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
