"""What a Type=notify unit is told, as sd_notify(3) describes it. Without one, nothing is sent."""

import os
import socket
from contextlib import suppress


class Supervisor:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        is_ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._every = int(os.environ.get("WATCHDOG_USEC", 0)) / 4e6 if is_ours else 0
        self._due = 0.0

    def tell(self, text: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
                line.sendto(text.encode(), socket.MSG_DONTWAIT, self._address)

    def feed_watchdog(self, now: float) -> None:
        if self._every and now >= self._due:
            self._due = now + self._every
            self.tell("WATCHDOG=1")
