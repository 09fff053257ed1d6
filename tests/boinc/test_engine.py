"""The engine against a double of the submission API."""

import itertools
import logging
import ssl
import subprocess
import traceback

import numpy as np
import pyarrow as pa
import pytest

import orebody as ob
from orebody.clusters.points import K_MEANS
from orebody.engines.boinc import envelope, unit_files
from orebody.engines.boinc.engine import Boinc
from orebody.engines.boinc.ledger import read_stages
from orebody.engines.sources import Units
from orebody.patterns.jobs import MINING
from orebody.tables.plan import QUERIES
from orebody.tables.table import USER_CODE
from tests import needs
from tests.boinc import toy
from tests.boinc.double import FATAL, KEY, Double

GROUPS, SUMS = [[1, 2], [3], [4, 5, 6]], [[33], [33], [153]]


@pytest.mark.parametrize("layout", ["moved", "kept"])
def test_a_stage_is_one_batch_of_two_replicas_that_is_retired(
    boinc, project, tmp_path, layout, said
):
    project.layout = layout
    assert toy.run(boinc(), GROUPS) == SUMS
    (batch,) = project.batches.values()
    assert (batch.state, batch.aborted, [job.quorum for job in batch.jobs]) == (4, False, [2] * 3)
    (stage,) = read_stages(tmp_path / "job")
    assert (stage.stage, stage.batches, stage.open) == ("Adding", [1], [])
    assert {(u.state, u.batch, u.attempts, u.seconds) for u in stage.units} == {
        ("done", 1, 1, 0.25)
    }
    assert not list((tmp_path / "job/boinc/inputs").iterdir())
    assert said == ["Adding: sent 3 units as BOINC batch 1."]


def test_a_thousand_units_go_in_one_call(boinc, project):
    assert toy.run(boinc(), [[n] for n in range(1000)]) == [[10 * n + 3] for n in range(1000)]
    assert project.calls.count("submit_batch") == 1
    assert len(project.batches[1].jobs) == 1000


def test_a_stage_too_long_for_one_request_takes_several_batches(boinc, project, monkeypatch):
    monkeypatch.setattr("orebody.engines.boinc.submission.REQUEST_BYTES", 700)
    assert toy.run(boinc(), GROUPS) == SUMS
    assert [len(batch.jobs) for batch in project.batches.values()] == [2, 1]


def test_stages_chain_with_local_tasks_and_keep_their_positions(boinc, project):
    def positions_and_rows(engine):
        source = Units([toy.table([0, 1, 1]), toy.table([2, 0])])
        with engine.job(MINING, {}, source):
            halves = engine.cache(engine.map(toy.halve(), engine.load(source)))
            sums = engine.map(toy.negate(), engine.map(toy.ADD, engine.shuffle(halves, "x", 3)))
            return [*engine.collect(halves), *engine.collect(sums), *engine.collect(sums)]

    assert positions_and_rows(boinc()) == positions_and_rows(ob.Local())
    assert [len(batch.jobs) for batch in project.batches.values()] == [2, 3]


def test_nothing_is_sent_until_it_is_needed_or_for_no_partitions(boinc, project):
    engine = boinc()
    engine.map(toy.ADD, engine.load(Units([toy.table([1])])))
    assert toy.run(engine, []) == []
    assert project.calls == []


def test_large_inputs_go_in_pieces_under_the_limits(boinc, project):
    values = np.random.default_rng(0).integers(-(1 << 62), 1 << 62, 1_200_000)
    call = toy.add({"scale": 1}, {"more": values[:300_000]})
    expected = int(np.append(values, values[:300_000]).sum())
    assert toy.run(boinc(replicas=3), [values], call) == [[expected]]
    assert (len(project.jobs[1].files), project.jobs[1].quorum) == (2 + 5, 3)


def test_a_unit_past_the_limit_on_pieces_is_refused_unsent(boinc, project, monkeypatch):
    monkeypatch.setattr("orebody.engines.boinc.templates.PIECE_BYTES", 100)
    with pytest.raises(ob.TooLargeError, match="--partitions"):
        toy.run(boinc(), [range(10_000)])
    assert project.calls == []


def test_partitions_are_uploaded_once_for_all_stages_and_jobs(boinc, project, tmp_path):
    toy.run(boinc(), GROUPS)
    toy.run(boinc(checkpoint=tmp_path / "other"), GROUPS, toy.halve())
    assert len(project.uploads) == len(set(project.uploads)) == 3 + 2


def test_an_upload_that_someone_else_made_first_is_no_failure(boinc, project, said):
    def twice(operation, answer):
        return [answer(), answer()][1] if operation == "upload_files" else answer()

    project.intercept = twice
    assert toy.run(boinc(), GROUPS) == SUMS
    assert project.calls.count("upload_files") == 1
    assert len(said) == 1


def _resealed(change):
    def tamper(data):
        fields, arrays = envelope.decode(data)
        return envelope.encode(*change(fields, arrays))

    return tamper


WRONG_OUTPUTS = {
    "is empty": lambda data: b"",
    "not written by Orebody": lambda data: b"42\n" * 100,
    "bytes, not": lambda data: data[:-1],
    "checksum": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "another unit": _resealed(lambda fields, arrays: ({**fields, "unit": "0" * 32}, arrays)),
    "malformed": _resealed(lambda fields, arrays: (fields, [])),
    "cannot be true": _resealed(lambda fields, arrays: (fields, [np.arange(2)])),
    "true of its input": _resealed(lambda f, arrays: ({**f, "tables": [[["y", []]]]}, arrays)),
}


@pytest.mark.parametrize("fault", WRONG_OUTPUTS)
def test_a_wrong_output_is_never_an_answer(boinc, project, said, fault):
    spoil = WRONG_OUTPUTS[fault]
    project.volunteer = lambda job: (spoil if job.id == 2 else bytes)(project.honest(job))
    assert toy.run(boinc(), GROUPS) == SUMS
    assert [(len(batch.jobs), batch.state) for batch in project.batches.values()] == [
        (3, 4),
        (1, 4),
    ]
    assert any(fault in line for line in said)


def test_a_project_whose_page_for_moved_outputs_is_broken_is_asked_for_kept_ones(boinc, project):
    project.layout, get = "kept", project.get
    project.get = lambda page, *rest: 500 if page == "get_output3.php" else get(page, *rest)
    assert toy.run(boinc(), GROUPS) == SUMS


def test_a_download_that_is_late_or_cut_short_is_asked_for_again(boinc, project):
    cuts = itertools.chain([0, 70, 0], itertools.repeat(None))
    project.tamper = lambda data: data[: next(cuts)]
    assert toy.run(boinc(), GROUPS[:1]) == SUMS[:1]
    assert len(project.jobs) == 1


def test_a_failing_unit_is_sent_a_bounded_number_of_times(boinc, project, tmp_path, said):
    project.volunteer = lambda job: project.honest(job) if job.id < 3 else 195
    with pytest.raises(ob.EngineError, match=r"3 times.*too many error results, exit status 195"):
        toy.run(boinc(), GROUPS)
    assert [(len(b.jobs), b.state) for b in project.batches.values()] == [(3, 4), (1, 4), (1, 4)]
    assert [unit.state for unit in read_stages(tmp_path / "job")[0].units][2] == "failed"

    project.volunteer = project.honest
    assert toy.run(boinc(), GROUPS) == SUMS
    assert len(project.jobs) == 6


def test_a_refusal_by_the_task_is_raised_once_and_remembered(boinc, project):
    project.volunteer = lambda job: project.honest(job) if job.id == 2 else None
    for _ in range(2):
        with pytest.raises(ob.TooLargeError, match="Too many candidates"):
            toy.run(boinc(), GROUPS, toy.fail({"how": 0}))
    assert [(batch.aborted, batch.state) for batch in project.batches.values()] == [(True, 4)]


def test_a_workers_exception_is_reported_as_plain_text(boinc, project, said):
    with pytest.raises(ob.EngineError, match=r"ZeroDivisionError: by \\x1b\[2Jnothing"):
        toy.run(boinc(attempts=2), GROUPS[:1], toy.fail({"how": 1}))
    assert len(project.jobs) == 2


def test_a_worker_of_another_version_ends_the_job_until_it_is_replaced(boinc, project, monkeypatch):
    def old_worker(job):
        with monkeypatch.context() as patch:
            patch.setattr("orebody.engines.code.__version__", "0.0.1")
            return project.honest(job)

    project.volunteer = old_worker
    with pytest.raises(ob.EngineError, match=r"(?s)worker is Orebody 0\.0\.1.*boinc kit"):
        toy.run(boinc(), GROUPS)
    project.volunteer = project.honest
    assert toy.run(boinc(), GROUPS) == SUMS


def test_a_job_that_the_project_lost_is_sent_again(boinc, project, said):
    def purge(operation, answer):
        reply = answer()
        if operation == "submit_batch" and len(project.batches) == 1:
            project.batches[1].jobs.pop()
        return reply

    project.intercept = purge
    assert toy.run(boinc(), GROUPS) == SUMS
    assert len(project.jobs) == 4


MAINTENANCE = "<error><error_num>-183</error_num><error_msg>project down</error_msg></error>"


@pytest.mark.parametrize("outage", [503, "", FATAL, MAINTENANCE, "<html>Back soon</html>"])
@pytest.mark.parametrize("acted", [False, True])
def test_every_call_may_fail_once_before_or_after_it_acts(boinc, project, said, outage, acted):
    project.layout = "kept"

    def fail_once(operation, answer):
        if project.calls.count(operation) != (2 if operation == "query_batch" else 1):
            return answer()
        if acted:
            answer()
        return outage

    project.intercept = fail_once
    assert toy.run(boinc(), GROUPS) == SUMS
    assert [(len(batch.jobs), batch.state) for batch in project.batches.values()] == [(3, 4)]
    assert any("Trying again" in line for line in said)


def test_a_stalled_batch_is_reported_and_left_to_go_on(boinc, project, said):
    project.volunteer = lambda job: project.honest(job) if job.id == 1 else None
    with pytest.raises(ob.EngineError, match=r"batch 1 has stalled.* 2 units queued.* 1 done"):
        toy.run(boinc(stall=0.05, timeout=0.5), GROUPS)
    assert any("a disagreement needs one more" in line for line in said)
    assert "orebody boinc cancel" in said[-1]
    assert project.batches[1].state == 1


def test_without_a_checkpoint_leaving_aborts_the_batch(boinc, project):
    assert toy.run(boinc(checkpoint=None), GROUPS) == SUMS
    project.volunteer = lambda job: None
    with pytest.raises(ob.EngineError, match="stalled"):
        toy.run(boinc(checkpoint=None, timeout=0.05), GROUPS)
    assert (project.batches[2].aborted, project.batches[2].state) == (True, 4)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("<error><error_msg>no submit access</error_msg></error>", "let this account submit"),
        ("<error><error_msg>app not found: orebody</error_msg></error>", "orebody boinc kit"),
        ("<error><error_msg>check permissions in download/*</error_msg></error>", "install.py"),
        (404, "status 404"),
        (302, "status 302"),
        (500, "status 500"),
    ],
)
def test_a_project_that_refuses_from_the_start_ends_the_job(boinc, project, reply, message):
    project.intercept = lambda operation, answer: reply
    with pytest.raises(ob.EngineError, match=message):
        toy.run(boinc(), GROUPS)
    assert len(project.urls) == 1


def test_the_key_appears_nowhere(boinc, project, tmp_path, caplog, said):
    caplog.set_level(logging.DEBUG)
    project.layout = "kept"
    echo = "<error><error_msg>can't parse request message: {}</error_msg></error>"
    project.intercept = lambda operation, answer: (
        echo.format(project.last_request) if operation == "retire_batch" else answer()
    )
    engine = boinc(log=tmp_path / "log.jsonl")
    with pytest.raises(ob.EngineError, match=r"\[key\]") as refusal:
        toy.run(engine, GROUPS)
    texts = [*traceback.format_exception(refusal.value), caplog.text, repr(engine), *said]
    texts += [*project.urls, *(str(f.read_bytes()) for f in tmp_path.rglob("*") if f.is_file())]
    assert not [text for text in texts if KEY in text]


def test_the_key_comes_from_a_file_as_editors_save_it(boinc, tmp_path, monkeypatch):
    monkeypatch.setenv("OREBODY_BOINC_KEY", "wrong")
    with pytest.raises(ob.EngineError, match="bad authenticator"):
        toy.run(boinc(), GROUPS)
    (tmp_path / "key").write_bytes(f"\ufeff {KEY}\r\n\r\n".encode())
    assert toy.run(boinc(key_file=tmp_path / "key"), GROUPS) == SUMS


@pytest.mark.parametrize(
    ("variable", "key_file"), [("", None), (f"key: {KEY}", None), (f"{KEY}<", None), (KEY, KEY)]
)
def test_a_missing_or_garbled_key_is_refused_unquoted(boinc, monkeypatch, variable, key_file):
    monkeypatch.setenv("OREBODY_BOINC_KEY", variable)
    with pytest.raises(ob.UsageError, match="--key-file") as refusal:
        toy.run(boinc(key_file=key_file), GROUPS)
    assert KEY not in "".join(traceback.format_exception(refusal.value))


# Constructing an engine connects to nothing.
@pytest.mark.parametrize(
    "url",
    [
        "http://example.org/p",
        "HTTP://127.0.0.1.example.org/",
        "http://127.0.0.1@example.org/",
        f"https://example.org/?key={KEY}",
        "https://example.org:99999/",
        "ftp://example.org/",
        "example.org",
        KEY,
    ],
)
def test_unsafe_urls_are_refused(url):
    with pytest.raises(ob.UsageError) as refusal:
        Boinc(url)
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize("url", ["https://example.org/p", "http://localhost:81", "http://[::1]/p"])
def test_https_and_loopback_are_accepted(url):
    assert Boinc(url).url == f"{url}/"


def test_https_needs_a_certificate_that_is_trusted(tmp_path, monkeypatch):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=test"
    words = [needs.program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    project = Double(tls)
    monkeypatch.setenv("OREBODY_BOINC_KEY", KEY)
    monkeypatch.setenv("no_proxy", "*")
    with pytest.raises(ob.EngineError, match="CERTIFICATE_VERIFY_FAILED"):
        toy.run(Boinc(project.url), GROUPS)
    assert project.urls == []
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate"))
    assert toy.run(Boinc(project.url, poll=0.005), GROUPS) == SUMS
    project.close()


def test_loopback_never_goes_through_a_proxy(boinc, project, monkeypatch):
    monkeypatch.setenv("http_proxy", project.url)
    monkeypatch.setenv("no_proxy", "")
    toy.run(boinc(), GROUPS)
    assert all(url.startswith("/test/") for url in project.urls)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SSL_CERT_FILE", "absent.pem"),
        ("all_proxy", "socks://127.0.0.1:9"),
        ("https_proxy", "http://127.0.0.1:port"),
    ],
)
def test_an_environment_that_spoils_https_is_explained(name, value, monkeypatch):
    monkeypatch.setenv("OREBODY_BOINC_KEY", KEY)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv(name, value)
    with pytest.raises(ob.EngineError, match=f"cannot be used.*\nCheck.*{name.upper()}"):
        Boinc("https://127.0.0.1:9/test").cancel()


def test_tab_completion_shows_only_what_users_call():
    assert [name for name in dir(Boinc(None)) if name[0] != "_"] == ["cancel", "url"]


@pytest.mark.parametrize("option", ["slots", "replicas", "attempts", "deadline", "poll", "timeout"])
@pytest.mark.parametrize("value", [0, float("nan"), "2", None])
def test_wrong_settings_are_refused(option, value):
    with pytest.raises(ob.UsageError, match=option):
        Boinc("https://example.org", **{option: value})


@pytest.mark.parametrize("kind", [K_MEANS, QUERIES, USER_CODE], ids=lambda kind: kind.name)
def test_other_jobs_are_refused_with_the_reason(kind):
    with pytest.raises(ob.UsageError, match=f"cannot run {kind.name}: .*volunteer"):
        Boinc(None).job(kind, {}).__enter__()


@pytest.mark.parametrize(
    ("column", "params", "shared"),
    [
        (pa.array(["milk"]), {}, {}),
        (pa.array([["milk"]]), {}, {}),
        (pa.array(["milk"]).dictionary_encode(), {}, {}),
        (pa.array([[1, None]]), {}, {}),
        (pa.array([1]), {"with": [{"item": "milk"}]}, {}),
        (pa.array([1]), {"counts": {"whole milk": 1}}, {}),
        (pa.array([1]), {}, {"names": np.array(["milk"])}),
        (pa.array([1]), {}, {"names": pa.array([b"milk"])}),
        (pa.array([1]), {}, {"function": len}),
    ],
)
def test_only_numbers_leave_the_submitter(boinc, project, column, params, shared):
    engine = boinc()
    parts = engine.map(toy.halve(params, shared), engine.load(Units([pa.table({"x": column})])))
    with pytest.raises(ob.EngineError, match="Only numbers"):
        list(engine.collect(parts))
    assert project.calls == []


def test_an_output_past_its_limit_is_refused_at_both_ends():
    tables = [toy.table(range(100))] * 2
    with pytest.raises(ob.TooLargeError, match="--chunk-size"):
        unit_files.encode_output("u", tables, 1599)
    data = unit_files.encode_output("u", tables, 1600)
    assert unit_files.decode_output("u", data, 1600).tables == tables
    with pytest.raises(envelope.UnitFileError, match="limit"):
        unit_files.decode_output("u", data, 1599)
