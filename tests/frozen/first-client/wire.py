"""A client of the aggregator, written from docs/protocol.md with nothing but pyzmq and msgpack."""
import random
import time
from pathlib import Path

import msgpack
import zmq

from harness import PATIENCE_S


class Refusal(Exception):
    """An `error` message."""

    def __init__(self, message):
        super().__init__(message["text"])
        self.code = message["code"]
        self.text = message["text"]


def read_endpoint(path):
    """Each name with its first value."""
    lines = [line.split() for line in Path(path).read_text().splitlines() if not line.startswith("#")]
    return {name: value for name, value in reversed(lines)}


def unpack(frame):
    return msgpack.unpackb(frame, ext_hook=lambda _, data: int.from_bytes(data, "little"))


class Connection:
    """One DEALER socket. `clock` gives the agent's time in nanoseconds; `overrides` replace lines of the endpoint."""

    def __init__(self, endpoint_path, clock=time.monotonic_ns, overrides=None, options=None):
        endpoint = read_endpoint(endpoint_path) | (overrides or {})
        self.clock = clock
        self.session = random.SystemRandom().getrandbits(63) + 1
        self.sent_size = self.credit = 0
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger = 0
        self.socket.ipv6 = "[" in endpoint["address"]
        self.socket.curve_serverkey = endpoint["server-key"].encode()
        self.socket.curve_publickey = endpoint["client-key"].encode()
        self.socket.curve_secretkey = endpoint["client-secret"].encode()
        for option, value in (options or {}).items():
            self.socket.set(option, value)
        self.socket.connect(endpoint["address"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, type, **fields):
        self.socket.send(msgpack.packb({"v": 1, "type": type} | fields))

    def receive(self):
        assert self.socket.poll(PATIENCE_S * 1000), "the aggregator does not answer"
        message = unpack(self.socket.recv())
        if message.get("type") == "error":
            raise Refusal(message)
        self.credit = message.get("credit", self.credit)
        return message

    def request(self, type, **fields):
        self.send(type, **fields)
        return self.receive()

    def ping(self):
        assert self.request("ping", clock=self.clock())["type"] == "pong"

    def query(self, **fields):
        """A snapshot; with no fields, of everything over the whole of every job."""
        return self.request("query", **fields)

    def open(self, key=None, **fields):
        return Stream(self, key or f"{random.SystemRandom().getrandbits(64):x}", fields)

    def send_batch(self, frame):
        """Waits for credit if need be. No other reply may be outstanding."""
        if self.sent_size + len(frame) > self.credit:
            assert self.request("want", size=len(frame))["type"] == "credit"
        self.sent_size += len(frame)
        self.socket.send(frame)


class Stream:
    """Sends one batch at a time."""

    def __init__(self, connection, key, fields):
        self.connection = connection
        self.key = key
        self.opened = connection.request(
            "open", **{"stream": key, "session": connection.session, "clock": connection.clock()} | fields)
        self.applied = self.opened["applied"]

    def frame(self, parts, **header):
        """The next batch. It happens now, unless `header` has `from` and `to`."""
        return msgpack.packb({"v": 1, "type": "batch", "stream": self.key, "seq": self.applied + 1,
                              "to": self.connection.clock(), "parts": parts} | header)

    def batch(self, parts, **header):
        """Returns the acknowledgement."""
        self.connection.send_batch(self.frame(parts, **header))
        ack = self.connection.receive()
        self.applied = ack["applied"]
        return ack

    def save(self):
        return self.connection.request("save", stream=self.key)

    def end(self):
        ack = self.connection.request("end", stream=self.key)
        assert ack["ended"]
        self.connection.send("leave", stream=self.key)
        return ack
