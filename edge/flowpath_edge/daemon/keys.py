"""Single key presses from standard input, with no Enter needed in a terminal."""

import os
import re
import select
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

STDIN = 0
# What arrows and function keys send has letters and digits in it.
_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O.|.)?")


class Keys:
    """`descriptors` is empty once the input has ended."""

    def __init__(self, wanted: bool) -> None:
        self.descriptors = [STDIN] if wanted else []

    def pressed(self) -> str:
        if not select.select(self.descriptors, [], [], 0)[0]:
            return ""
        typed = os.read(STDIN, 4096)
        if not typed:
            self.descriptors = []
        return _ESCAPES.sub("", typed.decode(errors="ignore")).lower()


@contextmanager
def keyboard(wanted: bool) -> Iterator[Keys]:
    """A job in the background gets no keys, since touching its terminal would stop it."""
    if not (wanted and os.isatty(STDIN)):
        yield Keys(wanted)
    elif _is_in_background():
        yield Keys(False)
    else:
        before = termios.tcgetattr(STDIN)
        tty.setcbreak(STDIN)
        try:
            yield Keys(True)
        finally:
            with suppress(termios.error):
                termios.tcsetattr(STDIN, termios.TCSAFLUSH, before)


def _is_in_background() -> bool:
    try:
        return os.tcgetpgrp(STDIN) != os.getpgrp()
    except OSError:
        return False
