"""docs/protocol.md, against the real aggregator."""
import re
import runpy
import time

import msgpack
import pytest

from batches import Part, column
from harness import PATIENCE_S, ROOT, SANITIZED, causes, peak_resident_bytes, wait_for
from senders import connect, counted, kill, limit_files, many_names, one_dispatch, stop
from wire import Refusal

HOUR_NS = 3600 * 10**9


def refusal(action, *args, **fields):
    with pytest.raises(Refusal) as raised:
        action(*args, **fields)
    return raised.value


def next_reply(agent):
    """Also if it is an error."""
    assert agent.socket.poll(PATIENCE_S * 1000)
    return msgpack.unpackb(agent.socket.recv())


def dispatches(snapshot):
    return sum(job["summary"]["dispatches"] or 0 for job in snapshot["jobs"])


def test_a_batch_is_applied_at_once_and_durable_after_a_checkpoint(perfweir):
    perfweir.serve()
    with connect(perfweir) as agent:
        stream = agent.open()
        ack = stream.batch(one_dispatch(700))
        assert (ack["applied"], ack["durable"]) == (1, 0)
        assert agent.query()["jobs"][0]["summary"]["gpu_ns"] == 700
        assert stream.save()["durable"] == 1
        stream.batch(one_dispatch())
        assert stream.end()["durable"] == 2


@pytest.mark.parametrize("request_type", ["save", "end"])
def test_a_request_made_during_a_checkpoint_gets_only_the_ack_that_answers_it(perfweir, request_type):
    perfweir.serve()
    with connect(perfweir) as agent, connect(perfweir) as other:
        for turn in range(20):
            stream, earlier = agent.open(), other.open()
            other.send("end", stream=earlier.key)
            for _ in range(1 + turn):
                stream.batch(one_dispatch())
            ack = agent.request(request_type, stream=stream.key)
            assert (ack["durable"], ack.get("ended", False)) == (1 + turn, request_type == "end")
            assert other.receive()["ended"]
            agent.ping()


def test_a_sparse_stream_is_acknowledged_less_often_and_never_runs_dry(perfweir):
    perfweir.serve("--memory", "16M")
    with connect(perfweir) as agent:
        stream, acks = agent.open(sparse=True), 0
        for sequence in range(1, 201):
            frame = stream.frame(one_dispatch(), seq=sequence, filler=bytes(10000))
            while agent.sent_size + len(frame) > agent.credit:
                acks += agent.receive()["type"] == "ack"
            agent.send_batch(frame)
        agent.send("end", stream=stream.key)
        wait_for(lambda: agent.receive().get("ended"))
    assert 0 < acks < 100 and counted(perfweir) == 200


def test_an_agent_is_told_when_its_names_were_given_up(perfweir):
    perfweir.serve("--memory", "16M")
    with connect(perfweir) as agent:
        stream = agent.open()
        wait_for(lambda: stream.batch(many_names(stream.applied)).get("renew"))
        assert "renew" not in stream.batch(one_dispatch(), forget=True)


def test_a_batch_that_comes_again_counts_once(perfweir):
    perfweir.serve()
    with connect(perfweir) as agent:
        stream = agent.open()
        stream.batch(one_dispatch())
        assert stream.batch(one_dispatch(), seq=1)["applied"] == 1
        assert "batch 3 cannot follow batch 1" in refusal(stream.batch, one_dispatch(), seq=3).text
        ledger = agent.query()["ledger"]
        assert (ledger["records"], ledger["duplicates"]) == (1, 1)


def test_a_gap_in_seq_counts_nothing_and_the_stream_goes_on(perfweir):
    perfweir.serve()
    with connect(perfweir) as agent:
        stream = agent.open()
        stream.batch(one_dispatch(1))
        assert refusal(stream.batch, one_dispatch(20), seq=3).code == "malformed"
        assert stream.batch(one_dispatch(300))["applied"] == 2
        assert agent.query()["jobs"][0]["summary"]["gpu_ns"] == 301


def thread_rows(rows, **table):
    """The parts of a batch in which every row is for one thread and one function."""
    return [{"job": "job", "node": "node", "sites": [{"id": 0, "name": "solve"}], "threads": [{"id": 0, "tid": 1}],
             "tables": [{"kind": "threads", "rows": rows, "thread": bytes(rows), "site": bytes(rows)} | table]}]


def cpu_ns(agent):
    return agent.query()["jobs"][0]["summary"]["cpu_ns"]


def test_scale_is_1_and_weight_is_0_unless_given(perfweir):
    perfweir.serve()
    with connect(perfweir) as agent:
        stream = agent.open()
        stream.batch(thread_rows(1, weight=column([42])))
        assert cpu_ns(agent) == 42
        stream.batch(thread_rows(1, scale=1000))
        assert cpu_ns(agent) == 42
        stream.batch(thread_rows(1, scale=1000, weight=column([3])))
        assert cpu_ns(agent) == 3042


def test_a_repeated_row_is_added(perfweir):
    perfweir.serve()
    with connect(perfweir) as agent:
        parts = thread_rows(2, weight=column([7, 7]))
        parts[0]["tables"] *= 2
        agent.open().batch(parts)
        assert cpu_ns(agent) == 28
        assert agent.query()["ledger"]["duplicates"] == 0


def test_opened_lists_what_the_page_says_and_each_name_is_accepted(perfweir):
    perfweir.serve()
    section = (ROOT / "docs/protocol.md").read_text().split("| Key of `accepts`")[1].split("\n\n")[0]
    documented = {key: re.findall(r"`(\w+)`", names)
                  for key, names in re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", section, re.MULTILINE)}
    with connect(perfweir) as agent:
        stream = agent.open()
        accepts = stream.opened["accepts"]
        assert accepts == documented
        sites = [{"category": category} for category in accepts["categories"]]
        sites += [{"kind": kind, "parent": 0} for kind in accepts["site_kinds"] if kind != "kernel"]
        stream.batch([{"job": "job", "sites": [site | {"id": id, "name": str(id)} for id, site in enumerate(sites)],
                       "kernels": [{"id": 0, "name": "kernel", "kind": "kernel"}],
                       "tables": [{"kind": kind, "rows": 0} for kind in accepts["table_kinds"]]}])
        for part in {"tables": [{"kind": "new", "rows": 0}]}, {"sites": [{"id": 0, "name": "f", "category": "new"}]}:
            assert refusal(agent.open().batch, [{"job": "job"} | part]).code == "refused"

        def is_unknown(type):
            agent.send(type)
            agent.send("ping", clock=0)
            replies = iter(lambda: next_reply(agent), {"v": 1, "type": "pong"})
            return any(["`type`" in reply.get("text", "") for reply in replies])

        assert [type for type in [*accepts["types"], "ack", "new"] if is_unknown(type)] == ["ack", "new"]


def test_bytes_that_are_not_utf8_never_come_back_as_a_str(perfweir):
    """msgpack raises on such a `str`, so every reply that is read here is checked."""
    perfweir.serve()
    key, name = b"\xff\xfekey", b"\xc3(name"
    with connect(perfweir) as agent, connect(perfweir) as rival:
        def refused_stream(type, **fields):
            agent.send(type, **fields)
            return next_reply(agent)["stream"]

        stream, part = agent.open(key), Part(name, name)
        thread = part.thread(1, name=name)
        part.add(thread, name, 5)
        part.count(thread, name, 5)
        part.dispatch(0, name, 5)
        losses = [{"kind": "lost", "cause": name, "count": 1}]
        replies = [stream.opened, stream.batch([part.seal()], alias=name, losses=losses), stream.save(),
                   agent.request("find", key=name)]
        assert [reply["stream"] for reply in replies] == [key] * 4
        assert agent.query()["jobs"]
        assert refusal(agent.query, window=name).code == "query"
        assert refused_stream("save", stream=name) == name
        assert refused_stream("batch", stream=key) == key
        cut_in_a_character = "x" + "é" * 40
        assert refused_stream("batch", stream=cut_in_a_character) == cut_in_a_character.encode()[:64]
        rival.open(key)
        assert next_reply(agent)["stream"] == key


def test_a_client_of_the_first_protocol_page_still_works(perfweir):
    wire, batches = (runpy.run_path(ROOT / f"tests/frozen/first-client/{name}.py") for name in ("wire", "batches"))
    perfweir.serve()
    with wire["Connection"](perfweir.dir / "endpoint") as agent:
        agent.ping()
        stream, part = agent.open("key", resumable=True), batches["Part"]()
        for _ in range(2):
            part.add(part.thread(1), "solve", 42)
            part.dispatch(0, "kernel", 700, TCC_HIT=[1, 2])
            stream.batch([part.seal()], position=b"here", filler=bytes(500_000))
        assert stream.save()["durable"] == stream.end()["durable"] == 2
        assert agent.open("key", resumable=True).opened["position"] == b"here"
        summary = agent.query()["jobs"][0]["summary"]
        assert (summary["cpu_ns"], summary["gpu_ns"]) == (84, 1400)


def test_find_gives_a_position_and_note_by_key_or_alias_and_takes_no_stream(perfweir):
    perfweir.serve()
    with connect(perfweir) as agent, connect(perfweir) as asker:
        def find(key):
            found = asker.request("find", key=key)
            return [found.get(name) for name in ("stream", "position", "note", "leased")]

        first, second = agent.open("first", resumable=True), agent.open("second", resumable=True)
        assert find("name") == [None] * 4
        first.batch(one_dispatch(), position=b"1", note=b"kept", alias="name")
        first.batch(one_dispatch(), position=b"2")
        assert find("name") == find("first") == [b"first", b"2", b"kept", True]
        second.batch(one_dispatch(), alias="name")
        assert find("name")[0] == b"second"
        assert first.batch(one_dispatch())["applied"] == 3
        assert refusal(asker.request, "find").code == "malformed"


MALFORMED = [
    (b"", "not one whole msgpack document"),
    (b"\xdd\xff\xff\xff\xff", "not one whole msgpack document"),
    (msgpack.packb([1]), "not a map"),
    (msgpack.packb({"v": 1, "type": "ping", "filler": [0] * 70000}), "limit"),
    (msgpack.packb({"type": "ping"}), "`v`"),
    (msgpack.packb({"v": 2, "type": "ping"}), "protocol version 2"),
    (msgpack.packb({"v": 1, "type": b"\xff\x1b[2J"}), "`type`"),
    (msgpack.packb({"v": 1, "type": "ack"}), "only an aggregator"),
    (msgpack.packb({"v": 1, "type": "ping", "clock": "noon"}), "`clock`"),
    (msgpack.packb({"v": 1, "type": "open", "clock": 0}), "`stream`"),
    (msgpack.packb({"v": 1, "type": "want", "size": 2**21}), "`size`"),
    (msgpack.packb({"v": 1, "type": "batch", "stream": "s", "to": 0}), "`seq`"),
    (msgpack.packb({"v": 1, "type": "query", "top": -1}), "`top`"),
]


def test_a_malformed_message_gets_its_cause_and_loses_nothing(perfweir):
    server = perfweir.serve()
    with connect(perfweir) as agent:
        stream = agent.open()
        stream.batch(one_dispatch())
        for frame, cause in MALFORMED:
            agent.socket.send(frame)
            error = refusal(agent.receive)
            assert error.code == "malformed" and cause in error.text
        agent.socket.send_multipart([b"frame"] * 20)
        assert "several frames" in refusal(agent.receive).text
        stream.batch(one_dispatch(), unknown_key=[1])
        ledger = agent.query()["ledger"]
    assert (ledger["records"], ledger["rejected"]) == (2, len(MALFORMED) + 1)
    assert "a message is malformed" in server.log.read_text() and "\x1b" not in server.log.read_text()


def test_a_refused_batch_ends_its_stream_and_no_other(perfweir):
    perfweir.serve()
    with connect(perfweir) as agent:
        bad, good = agent.open(), agent.open()
        parts = one_dispatch()
        parts[0]["tables"][0]["kernel"] = b"\x07"
        error = refusal(bad.batch, parts)
        assert error.code == "refused" and "id 7" in error.text
        assert refusal(bad.batch, one_dispatch()).code == "reopen"
        good.batch(one_dispatch())
        assert agent.query()["ledger"]["records"] == 1


def test_an_unknown_window_is_refused_with_those_that_exist(perfweir):
    perfweir.serve("--windows", "30s,1h")
    with connect(perfweir) as viewer:
        error = refusal(viewer.query, window="1m")
        assert error.code == "query" and "30s" in error.text


def test_the_newest_agent_of_a_stream_shuts_out_the_older(perfweir):
    perfweir.serve()
    with connect(perfweir) as old, connect(perfweir) as new:
        first = old.open("file", resumable=True)
        first.batch(one_dispatch(), position=b"line 2")
        opened = new.open("file", resumable=True).opened
        assert (opened["applied"], opened["position"], opened["same_session"]) == (1, b"line 2", False)
        assert refusal(old.receive).code == "superseded"
        assert refusal(first.batch, one_dispatch()).code == "reopen"
        assert refusal(old.open, "file", resumable=True, resume=True).code == "superseded"
    assert counted(perfweir) == 1


def test_marks_go_back_to_the_checkpoint_with_the_totals(perfweir):
    server = perfweir.serve()
    with connect(perfweir) as before:
        stream = before.open("s")
        stream.batch(one_dispatch(), position=b"saved")
        stream.save()
        limit_files(server, 0)
        stream.batch(one_dispatch(), position=b"not saved")
        kill(server)
    perfweir.serve()
    with connect(perfweir) as after:
        opened = after.open("s", session=before.session, resume=True).opened
        assert [opened[key] for key in ("applied", "durable", "records", "position", "same_session")] == [
            1, 1, 1, b"saved", True]
        assert dispatches(after.query()) == 1


def test_an_ended_stream_is_remembered_until_its_agent_knows(perfweir):
    server = perfweir.serve()
    with connect(perfweir) as before:
        before.open("s").batch(one_dispatch())
        before.request("end", stream="s")
        kill(server)
    perfweir.serve()
    with connect(perfweir) as after:
        assert after.open("s", session=before.session, resume=True).applied == 1


def test_an_agent_that_hangs_up_is_gone_at_once(perfweir):
    perfweir.serve()
    with connect(perfweir) as viewer:
        with connect(perfweir) as agent:
            agent.open().batch(one_dispatch())
            assert viewer.query()["agents"]["live"] == 1
        wait_for(lambda: viewer.query()["agents"]["gone"] == 1, patience_s=20)


@pytest.mark.parametrize("step_ns", [HOUR_NS, -HOUR_NS])
def test_a_clock_that_is_off_or_steps_moves_no_window(perfweir, step_ns):
    perfweir.serve()
    error_ns = step_ns
    with connect(perfweir, clock=lambda: time.monotonic_ns() + error_ns) as skewed, connect(perfweir) as right:
        right.open().batch(one_dispatch())
        stream = skewed.open()
        stream.batch(one_dispatch())
        assert dispatches(right.query(window="10m")) == 2

        def is_in_window():
            before = dispatches(right.query(window="10m"))
            skewed.ping()
            stream.batch(one_dispatch())
            return dispatches(right.query(window="10m")) > before

        error_ns += step_ns
        stream.batch(one_dispatch())
        wait_for(is_in_window)
        recent = right.query(window="10m")
        assert abs(recent["jobs"][0]["window"]["to"] - time.time()) < 60
        assert dispatches(right.query()) == 1 + stream.applied


def test_forty_agents_with_large_frames_fit_16m_and_none_starves(perfweir):
    server = perfweir.serve("--memory", "16M")
    streams = [connect(perfweir).open() for _ in range(40)]
    for _ in range(3):
        frames = {stream: stream.frame(one_dispatch(), filler=bytes(512 * 1024)) for stream in streams}
        for stream, frame in frames.items():
            stream.connection.send("want", size=len(frame))
        while frames:
            for stream in [stream for stream in frames if stream.connection.socket.poll(0)]:
                assert stream.connection.receive()["type"] == "credit"
                stream.connection.send_batch(frames.pop(stream))
        for stream in streams:
            stream.applied = stream.connection.receive()["applied"]
    assert counted(perfweir) == 120
    assert SANITIZED or peak_resident_bytes(server.pid) <= 16 << 20
    for stream in streams:
        stream.connection.close()


def test_a_stream_that_finds_no_room_is_in_the_ledger(perfweir):
    perfweir.serve("--memory", "16M")
    with connect(perfweir) as agent:
        with pytest.raises(Refusal, match="--memory"):
            for _ in range(50_000):
                agent.open()
        assert causes(agent.query(top=1)) == {"a stream found no room in --memory": 1}


def test_one_agent_too_many_is_told_of_memory_and_viewers_still_get_in(perfweir):
    server = perfweir.serve("--memory", "16M")
    agents = []
    with pytest.raises(Refusal, match="--memory 16M"):
        while len(agents) < 200:
            agents.append(connect(perfweir))
            agents[-1].open()
    assert f"up to {len(agents) - 1} agents" in server.log.read_text()
    assert counted(perfweir) == 0
    for agent in agents:
        agent.close()
    stop(server)
