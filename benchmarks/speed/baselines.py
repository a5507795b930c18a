"""The daemons that ours is compared with, each run as a process of its own.

python -m benchmarks.speed.baselines PORT [NETWORK.onnx]

With no network it is the floor, which only parses each payload. With one it is the window daemon.
Neither checks anything. At SIGTERM, each says how many messages it received.
"""

import json
import signal
import socket
import sys
import time
from collections import deque

import numpy as np
import paho.mqtt.client as mqtt

CHANNELS = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z")
SENSORS = ("ankle", "chest", "wrist")
# A window is 2 s at 100 Hz, and the network reads the means of every four readings.
WINDOW, THINNING = 200, 4
STEP, ROUND, MOST_WEARERS, LARGEST_BATCH = 0.2, 0.02, 10_000, 32


class Windows:
    """A ring of each wearer's latest readings, and a label whenever all its sensors pass a step."""

    def __init__(self, network: str) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(network, options)
        # Each reading is written twice, a window apart, so that any window is one slice.
        self.rings = np.zeros((MOST_WEARERS, len(SENSORS), len(CHANNELS), 2 * WINDOW), np.float32)
        self.means = np.eye(WINDOW // THINNING, dtype=np.float32).repeat(THINNING, 0) / THINNING
        self.routes, self.wearers, self.due = {}, {}, {}

    def add(self, topic: str, body: dict | list) -> None:
        wearer, sensor, ring = self.routes.get(topic) or self._route(topic)
        if isinstance(body, list):
            last, block = body[-1]["time"], [[one[name] for one in body] for name in CHANNELS]
        elif isinstance(last := body["time"], list):
            last, block = last[-1], [body[name] for name in CHANNELS]
        else:
            block = [[body[name]] for name in CHANNELS]
        block, head = np.array(block, np.float32), wearer.heads[sensor]
        end = head + block.shape[1]
        ring[:, head:end] = block
        if end <= WINDOW:
            ring[:, head + WINDOW : end + WINDOW] = block
        else:
            ring[:, head + WINDOW :], ring[:, : end - WINDOW] = np.hsplit(block, [WINDOW - head])
        wearer.heads[sensor], wearer.steps[sensor] = end % WINDOW, last // STEP
        if (reached := min(wearer.steps)) > wearer.step:
            wearer.step, self.due[wearer.name] = reached, wearer

    def changes(self):
        due, self.due = list(self.due.values()), {}
        for first in range(0, len(due), LARGEST_BATCH):
            some = due[first : first + LARGEST_BATCH]
            windows = [
                ring[:, head : head + WINDOW]
                for wearer in some
                for ring, head in zip(wearer.rings, wearer.heads, strict=True)
            ]
            ticks = (np.concatenate(windows) @ self.means).reshape(
                len(some), -1, WINDOW // THINNING
            )
            (logits,) = self.session.run(None, {"ticks": ticks})
            for wearer, label in zip(some, logits.argmax(1).tolist(), strict=True):
                if label != wearer.label:
                    wearer.label = label
                    yield wearer

    def _route(self, topic: str):
        *_, name, sensor = topic.split("/")
        if name not in self.wearers:
            self.wearers[name] = Wearer(name, list(self.rings[len(self.wearers)]))
        wearer, index = self.wearers[name], SENSORS.index(sensor)
        self.routes[topic] = wearer, index, wearer.rings[index]
        return self.routes[topic]


class Wearer:
    def __init__(self, name: str, rings: list[np.ndarray]) -> None:
        self.name, self.rings, self.label, self.step = name, rings, -1, 0.0
        self.heads, self.steps = [0] * len(SENSORS), [0.0] * len(SENSORS)


def main(port: str, network: str | None = None) -> None:
    windows, queue, received = Windows(network) if network else None, deque(), 0

    def parse(client, _, message):
        nonlocal received
        received += 1
        json.loads(message.payload)

    def keep(client, _, message):
        queue.append(message)

    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message = keep if windows else parse
    client.on_subscribe = lambda *_: print("Serving", flush=True)
    client.connect("127.0.0.1", int(port))
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe("flowpath/readings/#")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(f"{received} received"))
    if windows is None:
        client.loop_forever()
        return
    while True:
        end = time.monotonic() + ROUND
        while (left := end - time.monotonic()) > 0:
            client.loop(left)
        received += len(queue)
        while queue:
            message = queue.popleft()
            windows.add(message.topic, json.loads(message.payload))
        for wearer in windows.changes():
            label = {"stream": wearer.name, "time": wearer.step * STEP, "label": wearer.label}
            client.publish(f"flowpath/activity/{wearer.name}", json.dumps(label))


if __name__ == "__main__":
    main(*sys.argv[1:])
