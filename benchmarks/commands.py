"""The time and memory of each command that works through a system's data, on a made-up ORP log."""

import argparse
import os
import subprocess
import tempfile
import time
from itertools import chain, islice
from pathlib import Path

import psutil

from readnext import process
from readnext.cli.output import print_table
from readnext.feed.orp import form, logs
from readnext.lab.bench.traffic import Traffic, made_up_samples
from readnext.lab.system import System
from readnext.storage import health

Row = tuple[str, str, str, str]


def write_log(path: Path, messages: int) -> None:
    traffic = Traffic(made_up_samples())
    with path.open("w") as file:
        for content in islice(chain(traffic.item_updates(), traffic.pages(0.14)), messages):
            kind, body = form.unwrap(content)
            file.write(logs.format_line(kind or "", body, time.time_ns() // 1_000_000))


def timed(system: System, command: str, *more: object) -> Row:
    """The CPU is the command's, with that of any stores that it has to start. The memory is its own peak."""
    words, peak = [*process.COMMAND, *command.split(), *map(str, more)], 0
    began, before = time.monotonic(), os.times()
    with psutil.Popen(words, stdout=subprocess.DEVNULL, env=system.env) as child:
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.02)
        assert child.returncode == 0, f"{command} failed"
    seconds, cpu = time.monotonic() - began, sum(os.times()[2:4]) - sum(before[2:4])
    return command, f"{seconds:.1f} s", f"{cpu:.1f} s", f"{peak / 1e6:.0f} MB"


def measure(folder: Path, messages: int) -> list[Row]:
    log, backup = folder / "orp.log", folder / "backup.zip"
    write_log(log, messages)
    with System(folder / "running") as system, system.stores() as stores:
        rows = [timed(system, "replay", log, "--url", system.feed_url)]
        while health.check(stores).lag:
            time.sleep(0.5)
        for command in "status", "doctor", "report", "report --by article", "report --recompute", "export":
            rows.append(timed(system, command, "--dir", system.folder))
        rows.append(timed(system, "backup", backup, "--dir", system.folder))
    rows.append(timed(system, "restore", backup, "--dir", folder / "restored"))
    rows.append(timed(system, "import", log, "--dir", folder / "imported"))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=20_000)
    with tempfile.TemporaryDirectory() as folder:
        print_table(("Command", "Time", "CPU", "Memory"), measure(Path(folder), parser.parse_args().messages))


if __name__ == "__main__":
    main()
