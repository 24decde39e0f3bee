"""Whatever else knocks, agents are served within the ceiling. `./dev bench faults` runs these at length."""
import contextlib
import random
import resource
import time

import msgpack
import pytest
import zmq

from harness import PATIENCE_S, SANITIZED, peak_resident_bytes, wait_for
from senders import Dispatches, connect, connect_plainly, counted, cpu_seconds, one_dispatch, says
from wire import Refusal, read_endpoint

GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"CURVE".ljust(20, b"\0") + bytes(32)


@pytest.fixture
def server(perfweir):
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    return perfweir.serve("--memory", "16M")


def check_unharmed(perfweir, server, trial):
    """It serves a real agent, rests, has kept its ceiling and has said little."""
    before = counted(perfweir)
    perfweir.run("agent", Dispatches(1, kernel_count=10).append(perfweir.home / "good.csv", 1000))
    assert counted(perfweir) == before + 1000
    start_s = cpu_seconds(server)
    time.sleep(0.5)  # is the measurement
    share, peak = (cpu_seconds(server) - start_s) / 0.5, peak_resident_bytes(server.pid)
    lines = len(server.log.read_text().splitlines())
    print(f"{trial}: then {share:.1%} of a core, a peak of {peak / 2**20:.1f} MiB, {lines} lines of log")
    assert share < 0.2 and lines < 40 and (SANITIZED or peak <= 16 << 20)


def test_no_key_and_a_wrong_key_get_nothing_in_or_out(perfweir, server, long_form):
    count = 200 if long_form else 15
    keyless = zmq.Context.instance().socket(zmq.DEALER)
    keyless.connect(read_endpoint(perfweir.dir / "endpoint")["address"])
    keyless.send(msgpack.packb({"v": 1, "type": "query"}))
    strangers = [keyless]
    for _ in range(count):
        key, secret = (half.decode() for half in zmq.curve_keypair())
        stranger = connect(perfweir, overrides={"client-key": key, "client-secret": secret})
        stranger.send("query")
        strangers.append(stranger.socket)
    says(server, "its client key is not the one")
    check_unharmed(perfweir, server, f"{count} wrong keys")
    for stranger in strangers:
        assert not stranger.poll(0)
        stranger.close(0)


@pytest.mark.parametrize("names, words", [
    (("client-key", "client-secret"), "the client key was refused"),
    (("server-key",), "no aggregator with these keys")])
def test_an_agent_with_wrong_keys_says_so(perfweir, server, names, words):
    endpoint = read_endpoint(perfweir.dir / "endpoint") | dict(zip(names, map(bytes.decode, zmq.curve_keypair())))
    copy = perfweir.write("copy", "".join(f"{name} {value}\r\n" for name, value in endpoint.items()))
    says(perfweir.start("agent", "--endpoint", copy, Dispatches(1).append(perfweir.home / "run.csv", 1)), words)


def test_junk_bytes_harm_nothing(perfweir, server, long_form):
    chance, count = random.Random(1), 20000 if long_form else 300
    for _ in range(count):
        with connect_plainly(perfweir) as stranger, contextlib.suppress(ConnectionError):
            opening = chance.choice([b"", b"GET / HTTP/1.1\r\n", GREETING[:chance.randrange(64)], GREETING])
            stranger.sendall(opening + chance.randbytes(chance.randrange(2000)))
    check_unharmed(perfweir, server, f"{count} connections of junk")


def test_idle_connections_harm_nothing(perfweir, server, long_form):
    count = 5000 if long_form else 800
    with connect(perfweir) as agent, contextlib.ExitStack() as idle:
        stream = agent.open()
        for number in range(count):
            idle.enter_context(connect_plainly(perfweir)).sendall(GREETING[:64 * (number % 2)])
            if number % 100 == 0:
                stream.batch(one_dispatch())
        check_unharmed(perfweir, server, f"{count} idle connections")


def test_a_crowd_of_newcomers_does_not_keep_out_a_slow_agent(perfweir, server):
    options = {zmq.RECONNECT_IVL: -1, zmq.IMMEDIATE: 1}
    with connect(perfweir, options=options) as slow, contextlib.ExitStack() as crowd:
        assert slow.socket.poll(PATIENCE_S * 1000, zmq.POLLOUT)
        for _ in range(100):
            crowd.enter_context(connect_plainly(perfweir))
        says(server, "yet to introduce themselves")
        slow.ping()


def test_running_out_of_descriptors_harms_nothing(perfweir, long_form):
    count = 900 if long_form else 200
    server = perfweir.serve("--memory", "16M", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    with contextlib.ExitStack() as agents, pytest.raises(Refusal, match="ulimit"):
        for _ in range(64):
            agents.enter_context(connect(perfweir)).ping()
    with contextlib.ExitStack() as idle:
        for _ in range(count):
            idle.enter_context(connect_plainly(perfweir))
        check_unharmed(perfweir, server, f"{count} connections against 64 descriptors")


def test_a_viewer_that_never_reads_is_hung_up_on(perfweir, server, long_form):
    count = 40 if long_form else 3
    perfweir.run("agent", Dispatches(1).append(perfweir.home / "many.csv", 10000))
    with contextlib.ExitStack() as stack:
        viewers = [stack.enter_context(connect(perfweir, options={zmq.RCVHWM: 1, zmq.RCVBUF: 4096}))
                   for _ in range(count)]

        def pester():
            for viewer in viewers:
                with contextlib.suppress(zmq.Again):
                    viewer.socket.send(msgpack.packb({"v": 1, "type": "query"}), zmq.DONTWAIT)
            return "does not read" in server.log.read_text()

        wait_for(pester)
        check_unharmed(perfweir, server, f"{count} viewers that never read")
