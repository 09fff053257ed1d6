"""Whatever takes a path takes a URL, gives the same answer, and shows none of its keys."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import signal
import socket
import subprocess
import sys
import time
import traceback
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import orebody as ob
from orebody._support.scratch import Scratch
from orebody.cli.app import run
from orebody.files import ranges, urls
from orebody.files.places import locate
from orebody.files.read.inputs import find_inputs
from orebody.files.read.paths import expand
from tests.files.moto_store import SECRET
from tests.files.results import Held

BASKETS = "tea,jam\njam,tea,salt\nsalt,tea\n" * 5
CSV = b"x,y\n1,a\n2,b\n"
ROWS = [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}]
LINES = "order,item,price\n" + "".join(
    f"{n},{item},{n % 7}\n" for n in range(40) for item in ("tea", "jam", "salt")[: 1 + n % 3]
)


def assert_keyless(shown):
    shown = shown.decode("latin-1") if isinstance(shown, bytes) else shown
    assert "Secret" not in shown and "dummyUser" not in shown


def made(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def zipped(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("inner.csv", CSV)


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a b é.csv", CSV),
        ("[1].csv", CSV),
        ("x.csv.gz", gzip.compress(CSV)),
        ("x.csv.bz2", bz2.compress(CSV)),
        ("x.csv.xz", lzma.compress(CSV)),
        ("x.zip", made(zipped)),
        ("wide.csv", CSV.decode().encode("utf-16")),
        ("x.json", json.dumps(ROWS)),
        ("x.feather", made(lambda to: pa.feather.write_feather(pa.Table.from_pylist(ROWS), to))),
        ("x.arff", "@relation r\n@attribute x integer\n@attribute y {a,b}\n@data\n1,a\n2,b\n"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_formats_that_are_only_read(store, name, data):
    assert list(ob.read_table(store.put(name, data))) == ROWS


@pytest.mark.parametrize("name", ["x.csv", "x.tsv.gz", "x.jsonl.zst", "x.parquet", "x.xlsx"])
def test_formats_are_written_and_read_back(store, tmp_path, name):
    assert ob.Table(pa.Table.from_pylist(ROWS)).write(store.url(f"out/{name}")) == 2
    assert list(ob.read_table(store.url(f"out/{name}"))) == ROWS
    assert store.keys() == [f"out/{name}"] and not list(tmp_path.glob("*/draft"))
    assert [method for _, method, _ in store.requests()[:3]] == ["POST", "PUT", "POST"]


def test_folders_and_globs_name_the_same_files_as_on_a_disk(store, tmp_path):
    names = ["d/a.csv", "d/b.txt", "d/y=1/c.csv", "d/y=2/e/f.csv", "d2/g.csv", "d/_SUCCESS"]
    for name in [*names, "d/.hidden/h.csv", "d/README.md"]:
        store.put(name, CSV)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(CSV)
    globs = ["d/*", "d/*/", "d/**/", "d/?.csv", "d*/[ag].csv", "d/**/*.csv", "d/y=*", "*/*/c.csv"]
    for pattern in ["d", "d/", *globs]:
        local = [str(Path(each).relative_to(tmp_path)) for each in expand(f"{tmp_path}/{pattern}")]
        assert [each.key for each in expand(locate(store.url(pattern)))] == local
    with pytest.warns(ob.OrebodyWarning, match="each file once"):
        assert len(find_inputs([store.url("d"), store.url("d/a.csv")])) == 4


def test_an_object_is_the_same_under_other_options_but_not_on_another_server(store, capsys):
    url = store.put("x.csv", CSV)
    again = f"{url}&allow_bucket_creation=false"
    with pytest.warns(ob.OrebodyWarning, match="each file once"):
        assert list(ob.read_table([url, again])) == ROWS
    assert run(["query", url, "--where", "x > 1", "-o", again]) != 0
    assert "is also an input" in capsys.readouterr().err and store.get("x.csv") == CSV
    assert len({locate(url), locate(store.url("x.csv", endpoint="127.0.0.1:9"))}) == 2


def test_folder_names_give_columns(store):
    for year in (2023, 2024):
        ob.Table({"x": [year - 2000]}).write(store.url(f"sales/year={year}/part.parquet"))
    rows = [{"x": 23, "year": 2023}, {"x": 24, "year": 2024}]
    assert list(ob.read_table(store.url("sales"))) == rows


def test_a_file_url_is_a_path(tmp_path):
    ob.Table({"x": [1]}).write((tmp_path / "a b.csv").as_uri())
    assert (tmp_path / "a b.csv").read_text() == "x\n1\n"
    assert list(ob.read_table(f"{tmp_path.as_uri()}/*.csv")) == [{"x": 1}]


def test_the_environment_can_give_the_endpoint_and_the_keys(store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{store.endpoint}")
    store.put("x.csv", CSV)
    assert list(ob.read_table(f"s3a://{store.name}/x.csv?region=us-east-1")) == ROWS
    assert {user for user, _, _ in store.requests()} == {"environment"}


def test_every_command_reads_and_writes_a_store_and_shows_no_key(store, tmp_path, capsys):
    url, lines = store.url, store.put("lines.csv", LINES)
    names = store.put("names.csv", "item,name\ntea,Green tea\njam,Fig jam\nsalt,Sea salt\n")
    points, start = store.put("p.csv", "x,y\n0,0\n0,1\n9,9\n"), store.put("s.csv", "x,y\n0,0\n9,9")
    baskets = [lines, "--basket", "order", "--item", "item"]
    kept = ["--checkpoint", str(tmp_path / "job"), "--log", str(tmp_path / "log")]
    named = ["--item-table", names, "--item-name", "name"]
    commands = {
        "rules.parquet": ["rules", *baskets, "--min-count", "2", "--report", url("r.html"), *kept],
        "sets.xlsx": ["itemsets", *baskets, *named],
        "new.csv": ["evaluate", url("rules.parquet"), *baskets, "--supporting", url("why.csv")],
        "next.csv": ["recommend", url("rules.parquet"), *baskets],
        "score.csv": ["score", url("rules.parquet"), *baskets],
        "paths.csv": ["sequences", store.put("visits.txt", "1 2 -1 3 -1 -2\n1 -1 3 -1 -2\n")],
        "groups.parquet": ["subgroups", lines, "--target", "price"],
        "centers.parquet": ["kmeans", points, "--init", start, "--save-model", url("model.json")],
        "labels.csv": ["kmeans", points, "--model", url("model.json")],
        "joined.csv": ["query", lines, "--join", names, "--on", "item"],
        "about.csv": ["describe", lines],
    }
    for name, command in commands.items():
        assert run([*command, f"--output={url(name)}"]) == 0, capsys.readouterr().err
    said = capsys.readouterr().err
    assert f"to s3://{store.name}/rules.parquet in" in said
    assert_keyless(said)
    workbook = zipfile.ZipFile(io.BytesIO(store.get("sets.xlsx")))
    inside = b"".join(map(workbook.read, workbook.namelist()))
    assert b"Green tea" in inside and f"s3://{store.name}/lines.csv".encode() in inside
    local = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    for data in [inside, *local, *map(store.get, store.keys())]:
        assert_keyless(data)
    assert {*commands, "r.html", "why.csv", "model.json"} < set(store.keys())
    assert ob.load(url("rules.parquet")).n_baskets == 40
    for name in ("model.json", "centers.parquet"):
        assert ob.load(url(name)).centers.tolist() == [[0, 0.5], [9, 9]]


def test_no_key_is_in_a_task_or_a_repr(store):
    url = store.put("shop.csv", BASKETS)
    for thing in (find_inputs(url), ob.read_baskets(url), ob.read_table(store.put("x.csv", CSV))):
        assert_keyless(repr(thing))
    assert_keyless(sent := pickle.dumps(find_inputs(url)))
    assert pickle.loads(sent)[0].path.is_file()
    assert store.requests()[-1][0] == "environment"


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (f"s3://dummyUser:12/{SECRET}@b/a:b@c.csv", "s3://b/a:b@c.csv"),
        ("s3://dummyUser:P@ss@Secret@b/a@b.csv?tls_ca_file_path=a@b", "s3://b/a@b.csv"),
        ("s3://me@dummyUser.example:Secret@b/x", "s3://b/x"),
        ("gs://anonymous@b/x?location=EU", "gs://anonymous@b/x"),
        ("abfs://c:Secret@a.example/x?sv=1&sig=Secret", "abfs://c@a.example/x"),
        ("hdfs://node:8020/a@b/?.csv", "hdfs://node:8020/a@b/?.csv"),
    ],
)
def test_keys_are_told_from_names(given, shown):
    assert locate(given) == shown
    assert_keyless(pickle.dumps(locate(given)))
    assert_keyless(urls.without_keys(f"-o{given}"))


def test_a_login_may_hold_an_at_sign(store):
    store.put("x.csv", CSV)
    url = store.url("x.csv", user="me@shop.example").replace(SECRET, f"{SECRET}@1")
    assert list(ob.read_table(url)) == ROWS
    assert {user for user, _, _ in store.requests()} == {"me"}


def test_no_key_is_in_a_commands_error_or_its_hint(store, capsys):
    url = store.put("lines.csv", LINES)
    for command, words in [
        (["itemsets", url], f"orebody itemsets 's3://{store.name}/lines.csv?endpoint_override="),
        (["status", "folder", url], "No option takes"),
        (["itemsets", url, f"--top={url}"], "--top"),
        (["itemsets", url, f"--outptu={url}"], "Unknown option"),
        ([url], "Unknown command"),
        (["itemsets", url, "-o", store.url("x.doc")], "Cannot tell the format"),
        (["itemsets", url, "--checkpoint", url], "A checkpoint must be on a disk"),
        (["itemsets", url, "--log", url], "The log must be on a disk"),
        (["status", url], "A checkpoint must be on a disk"),
        (["evaluate", url, url], "holds no result"),
        (["query", store.url("*.csv"), "-o", url], "is also an input"),
    ]:
        assert run(command) != 0
        said = capsys.readouterr().err
        assert words in said
        assert_keyless(said)


def assert_refused(action, url, message):
    with pytest.raises(ob.OrebodyError, match=message) as refusal:
        action(url)
    assert_keyless("".join(traceback.format_exception(refusal.value)))


@pytest.mark.parametrize("action", [ob.read_table, ob.load, ob.Table({"x": [1]}).write])
def test_each_failure_has_its_cause_and_fix_and_no_key(store, action):
    url = store.put("x.csv", CSV)
    for given, message in [
        (store.url("x.csv", bucket="absent"), "bucket does not exist.\nCheck"),
        (store.url("x.csv", user="stranger"), "access is denied.\nSet keys"),
        (f"{url}&colour=Secret", "colour.*\nCheck the URL"),
        (store.url("x.csv", bucket="a b"), "\nCheck the URL"),
        (Path(url), "give it as a str"),
        (f"https://dummyUser:{SECRET}@127.0.0.1/x.csv?sig=Secret", "not in a store.*\nDownload"),
    ]:
        assert_refused(action, given, message)


def test_a_missing_object(store):
    for action in (ob.read_table, ob.load, ob.load_clusters):
        assert_refused(action, store.url("x.csv"), "no file at .*\nCheck its spelling")
    assert_refused(ob.read_baskets, store.url("*.csv"), "no file at")
    assert_refused(ob.Table, store.url("x.csv"), "read_table")


def test_an_endpoint_that_does_not_answer(store):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = store.url("x.csv", endpoint=f"127.0.0.1:{unused.getsockname()[1]}")
        assert_refused(ob.read_table, url, "cannot be reached.\nCheck the network")


def test_a_suggested_command_keeps_words_that_name_no_object():
    for word in ["page = 's3://a:b@c/?x=1'", "https://shop.example/?item=1", "spark://node:7077"]:
        assert urls.without_keys(word) == word


def test_temporary_files_must_be_on_a_disk(monkeypatch):
    monkeypatch.setenv("TMPDIR", "s3://shop/tmp")
    with pytest.raises(ob.OutputError, match="must be on a disk"):
        Scratch()


def test_a_checkpoint_notices_a_changed_object_of_the_same_size(store, tmp_path):
    def mine():
        engine = ob.Local(checkpoint=tmp_path / "job")
        return list(ob.frequent_itemsets(ob.read_baskets(url), min_count=1, engine=engine))

    url = store.put("shop.csv", BASKETS)
    assert mine() == mine()
    store.put("shop.csv", BASKETS.replace("tea", "ale"))
    with pytest.raises(ob.CheckpointError, match="the input has changed"):
        mine()


def test_a_table_follows_its_object_but_a_read_refuses_a_newer_version(store):
    table = ob.read_table(url := store.put("x.csv", CSV))
    assert list(table) == ROWS
    store.put("x.csv", CSV.replace(b"1", b"7"))
    assert table["x"].to_pylist() == [7, 2]
    store.put("x.csv", b"1\n" * 10**6)
    (file,) = find_inputs(url)
    store.put("x.csv", b"2\n" * 10**6)
    with pytest.raises(ob.InputError, match="changed while it was being read"):
        file.path.open().read()


def test_reads_make_few_requests(store):
    def counted(key):
        before = len(store.requests())
        total = ob.read_table(store.url(key))["x"].to_numpy().sum()
        return total, len(store.requests()) - before

    numbers = pa.table({"x": np.arange(1_500_000), "y": np.arange(1_500_000) * 7})
    store.put("small.csv", CSV)
    for n in range(20):
        store.put(f"many/{n}.csv", CSV)
    store.put("large.parquet", made(lambda to: pq.write_table(numbers, to, 500_000)))
    ob.Table(numbers).write(store.url("large.csv"))
    whole = 1_499_999 * 750_000
    for key, total, most in [
        ("small.csv", 3, 4),
        ("many", 60, 3 + 3 * 20),
        ("large.parquet", whole, 20),
        ("large.csv", whole, 40),
    ]:
        found, requests = counted(key)
        assert found == total and requests <= most, key


def test_ranges_are_the_files_bytes_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(ranges, "_BLOCK_BYTES", 8)
    monkeypatch.setattr(ranges, "_KEPT_BYTES", 32)
    monkeypatch.setattr(ranges, "_recent", ranges._RecentBlocks())
    data = bytes(range(100))
    reader = ranges.RangeReader("x", len(data), lambda start, end: data[start:end])
    for start, size in np.random.default_rng(0).integers(0, [110, 40], (500, 2)).tolist():
        reader.seek(start)
        assert reader.read(size) == data[start : start + size]
    assert sum(map(len, ranges._recent._blocks.values())) <= 32


def test_an_output_that_is_denied_is_refused_before_the_input_is_read(store, capsys):
    assert run(["query", store.put("x.csv", CSV), "-o", store.url("y.csv", user="guest")]) == 1
    assert "Cannot write" in capsys.readouterr().err
    assert [method for _, method, _ in store.requests()] == ["POST"]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("name", ["x.csv", "x.parquet"])
def test_a_failure_among_the_rows_leaves_the_old_object(store, name, error):
    with pytest.raises(error):
        Held({"x": [1]}, error=error()).write(store.put(name, "old"))
    assert store.keys() == [name] and store.get(name) == b"old"


def test_a_failed_upload_leaves_the_old_object_and_keeps_the_result(store):
    with pytest.raises(ob.OutputError, match="is kept in") as refusal:
        Held({"x": np.arange(3_000_000)}).write(store.put("broken.csv", "old"))
    assert store.get("broken.csv") == b"old"
    kept = str(refusal.value).partition("is kept in ")[2]
    assert kept.endswith("broken.csv") and len(ob.read_table(kept)) == 3_000_000


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_during_an_upload_leaves_the_old_object(store, tmp_path, ending):
    program = (
        "import sys; from orebody.files.write.atomic import atomic_file\n"
        "with atomic_file(sys.argv[1]) as stream: stream.truncate(40 << 20)"
    )
    command = [sys.executable, "-c", f"import tempfile; tempfile.tempdir = '.'; {program}"]
    with subprocess.Popen([*command, store.put("slow.csv", "old")], cwd=tmp_path) as writer:
        while not any("partNumber=2" in target for _, _, target in store.requests()):
            assert writer.poll() is None
            time.sleep(0.02)
        writer.send_signal(ending)
    assert writer.returncode == -ending
    assert store.keys() == ["slow.csv"] and store.get("slow.csv") == b"old"


def test_a_command_that_fails_publishes_nothing_as_it_exits(store):
    command = ["query", store.url("absent.csv"), "-o", store.put("x.csv", "old")]
    done = subprocess.run([sys.executable, "-m", "orebody", *command], capture_output=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 2)
    assert store.get("x.csv") == b"old"


def test_a_store_that_shows_files_as_they_grow_gets_a_draft_first(tmp_path, monkeypatch):
    (root := tmp_path / "root").mkdir()
    monkeypatch.setattr(urls._Store, "connection", (pa.fs.LocalFileSystem(), str(root)))
    url = "hdfs://127.0.0.1:9/x.csv"
    ob.Table({"x": [1]}).write(url)

    def failing(_, stream):
        stream.write(b"half")
        raise OSError("lost a block")

    monkeypatch.setattr(urls, "_send", failing)
    with pytest.raises(ob.OutputError, match="lost a block"):
        ob.Table({"x": [2]}).write(url)
    assert list(ob.read_table(url)) == [{"x": 1}] and len(list(root.iterdir())) == 1


@pytest.mark.spark
def test_executors_read_ranges_with_their_own_keys(store, spark):
    url = store.put("shop.csv", BASKETS * 20_000)
    found = ob.frequent_itemsets(
        ob.read_baskets(url), min_count=1, engine=ob.Spark(spark, partitions=4)
    )
    assert {("tea",): 300_000, ("jam", "salt", "tea"): 100_000}.items() < {
        (tuple(sorted(row["items"])), row["count"]) for row in found
    }
    assert [row[:2] for row in store.requests()].count(["environment", "GET"]) > 3
