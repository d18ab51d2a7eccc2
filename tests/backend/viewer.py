"""A websocket client that stores the same data as a chart, written from the protocol's documentation."""

import json
import struct

import numpy as np
from websockets.sync.client import connect

from tests.servers import TIMEOUT_SECONDS


class Viewer:
    def __init__(self, server, run_id, *, acknowledge=True, **options):
        self.socket = connect(
            server.get_stream_url(run_id), max_size=None, proxy=None, open_timeout=TIMEOUT_SECONDS, **options
        )
        self.acknowledge = acknowledge
        self.headers, self.events, self.buckets, self.samples = [], [], {}, {}
        self._view_count = 0

    def __enter__(self):
        self.socket.__enter__()
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, **message):
        self.socket.send(json.dumps(message))

    def receive(self):
        """Return the next message. A frame is decoded and stored, and its header is returned with the type "frame"."""
        data = self.socket.recv(TIMEOUT_SECONDS)
        if isinstance(data, bytes):
            return self._decode_frame(data)
        message = json.loads(data)
        if message["type"] == "hello":
            self.series = [series["name"] for series in message["series"]]
        elif message["type"] == "events":
            self.events += message["events"]
        return message

    def receive_until(self, message_type, condition=lambda _: True):
        while (message := self.receive())["type"] != message_type or not condition(message):
            pass
        return message

    def request_view(self, **view):
        """Request `view`, and return the header of its first frame."""
        self._view_count += 1
        self.send(type="view", view=self._view_count, **view)
        return self.receive_until("frame", lambda header: header["view"] == self._view_count)

    def get_buckets(self, name):
        """Return the stored buckets of the series `name`, as rows of minimum, mean, maximum and faults."""
        return np.array([self.buckets[index][self.series.index(name)] for index in sorted(self.buckets)]).T

    def _decode_frame(self, data):
        (length,) = struct.unpack_from("<I", data)
        assert (4 + length) % 8 == 0
        header, offset = json.loads(data[4 : 4 + length]), 4 + length

        def read_array(dtype, *shape):
            nonlocal offset
            values = np.frombuffer(data, dtype, int(np.prod(shape)), offset)
            offset += values.nbytes
            return values.reshape(shape)

        steps = read_array("<f8", header["sample_count"])
        buckets = read_array("<f4", len(self.series), 4, header["count"])
        values = {name: read_array("<f4", len(steps), size) for name, size in header["sample_sizes"].items()}
        assert offset == len(data)

        first, keep = header["first"], not header["reset"]
        self.buckets = {index: value for index, value in self.buckets.items() if keep and index < first}
        self.buckets |= {first + i: buckets[:, :, i] for i in range(header["count"])}
        self.samples = {step: value for step, value in self.samples.items() if keep and step < first * header["width"]}
        self.samples |= {int(step): {name: rows[i] for name, rows in values.items()} for i, step in enumerate(steps)}
        self.headers.append(header)
        if self.acknowledge:
            self.send(type="ack", frame=header["frame"])
        return {"type": "frame", **header}
