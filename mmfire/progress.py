"""Messages and progress lines."""

import logging
import time
from datetime import timedelta
from typing import TextIO

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 15


def log_to(stream: TextIO) -> None:
    """Send mmfire's messages, and no others, to `stream`."""
    root = logging.getLogger("mmfire")
    root.handlers, root.propagate = [logging.StreamHandler(stream)], False
    root.setLevel(logging.INFO)


class Progress:
    def __init__(self, unit: str, total: int, done: int = 0) -> None:
        self.unit, self.total, self.first = unit, total, done
        self.started = time.monotonic()
        self.next_line = self.started + _SECONDS_BETWEEN_LINES / 3

    def update(self, done: int, note: str = "") -> bool:
        """Log a line if one is due, and say whether it was."""
        now = time.monotonic()
        if now < self.next_line:
            return False
        self.next_line = now + _SECONDS_BETWEEN_LINES
        each = (now - self.started) / (done - self.first)
        left = timedelta(seconds=round(each * (self.total - done)))
        logger.info(
            f"{self.unit} {done}/{self.total}  {each:.2f} s each  {left} left  {note}".strip()
        )
        return True
