"""A wall clock that a test can shift, for the processes that it starts and no others."""

import shutil
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from readnext.durations import SECOND
from tests.support import now


class WallClock:
    """Start a system with `Running(folder, env=clock.env)`: its stores and its commands share this clock."""

    def __init__(self, folder):
        if sys.platform != "linux" or not shutil.which("cc"):
            pytest.skip("shifting a process's clock needs Linux and a C compiler")
        library, self._file = folder / "wall_clock.so", folder / "wall_clock"
        source = Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-shared", "-fPIC", "-O2", "-o", library, source, "-ldl"], check=True)
        self.env = {"LD_PRELOAD": str(library), "WALL_CLOCK_FILE": str(self._file)}
        self._file.touch()
        self.set(0)

    def set(self, shift, only_pid=0):
        """Puts the clock this far from the real one, in whole seconds' worth of milliseconds."""
        self.shift = shift
        with self._file.open("r+b") as file:  # in place, since the processes have it mapped
            file.write(struct.pack("qq", shift // SECOND, only_pid))

    @contextmanager
    def shifted(self, shift, only_pid=0):
        self.set(shift, only_pid)
        try:
            yield
        finally:
            self.set(0)

    def now(self):
        return now() + self.shift
