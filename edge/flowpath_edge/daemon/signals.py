"""Signals as flags, which a loop looks at between its rounds."""

import os
import signal
from types import FrameType


class Signals:
    """`descriptor` becomes readable at a signal, which ends any wait. Main thread only."""

    def __init__(self, *, reloads: bool = False) -> None:
        self.stop = self.reload = False
        self._reloads = reloads
        self.descriptor, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if reloads or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._note)

    def _note(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGHUP and self._reloads:
            self.reload = True
        else:
            self.stop = True

    def take_reload(self) -> bool:
        """Return whether a reload was asked for since the last call."""
        if not self.reload:
            return False
        self.reload = False
        os.read(self.descriptor, 4096)
        return True
