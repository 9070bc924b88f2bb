"""Times `readnext import` on a simulated flat GA4 export, in a system of its own.

    python benchmarks/importing.py [ROWS] [DAYS]

Every row is a page view, a day's rows are in no order, and the last day ends now.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from readnext.lab.system import System, cpu_seconds
from readnext.process import COMMAND

ARTICLES_A_DAY = 200
VIEWS_A_READER = 5
VIEWS_A_VISIT = 2.5
DAY, VISIT = 86_400 * 10**6, 600 * 10**6


def write_export(path: Path, rows: int, days: int) -> None:
    random, start, count = np.random.default_rng(0), int(time.time() * 10**6) - days * DAY, rows // days
    article, reader, chance = pl.col("article"), pl.col("reader"), pl.col("chance")

    def link(number: pl.Expr) -> pl.Expr:
        return pl.format("https://www.news.example/local/{}/what-the-council-decided/", number)

    def one_of(*names: str) -> pl.Expr:
        return (reader % len(names)).replace_strict(dict(enumerate(names)))

    with path.open("wb") as file:
        for day in range(days):
            count += rows % days if day == days - 1 else 0
            newest = (day + 31) * ARTICLES_A_DAY
            visit = np.cumsum(random.random(count) < 1 / VIEWS_A_VISIT)
            began = start + day * DAY + random.integers(DAY - VISIT, size=count + 1)[visit]
            drawn = pl.DataFrame(
                {
                    "time": began + random.integers(VISIT, size=count),
                    "began": began,
                    "reader": random.integers(rows // VIEWS_A_READER, size=count + 1)[visit],
                    "article": newest - random.geometric(1 / ARTICLES_A_DAY, count) % 6000,
                    "chance": random.random(count),
                }
            )
            tags = pl.when(chance < 0.1).then(pl.format("?fbclid=IwAR{}", "time"))
            tags = tags.when(chance < 0.2).then(pl.lit("?utm_source=newsletter&utm_medium=email"))
            drawn.sample(fraction=1, shuffle=True, seed=day).select(
                event_date=pl.from_epoch("time", "us").dt.strftime("%Y%m%d"),
                event_timestamp="time",
                event_name=pl.lit("page_view"),
                user_id=pl.when(reader % 20 == 0).then(pl.format("m{}", reader)),
                user_pseudo_id=pl.format("{}.{}", 10**9 + reader * 397, 1_700_000_001 + reader),
                ga_session_id=pl.col("began") // 10**6,
                page_location=link(article) + tags.otherwise(pl.lit("")),
                page_title=pl.format("What the council decided, part {} | The Gazette", article),
                page_referrer=pl.when(chance > 0.6)
                .then(link(article - 1))
                .otherwise(pl.lit("https://www.google.com/")),
                device_category=one_of("mobile", "desktop", "tablet"),
                operating_system=one_of("Android", "iOS", "Windows", "Macintosh"),
                country=one_of("Ireland", "Germany", "Brazil", "Norway", "Japan"),
            ).write_csv(file, include_header=day == 0)


def main(rows: int = 10_000_000, days: int = 90) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_export(file := Path(folder, "ga4.csv"), rows, days)
        print(f"{rows:,} rows over {days} days, {file.stat().st_size / 1e9:.2f} GB", flush=True)
        with System(Path(folder)) as system:
            stores = {name: system.processes()[name] for name in ("mongodb", "redis")}
            before, began = {name: cpu_seconds(each) for name, each in stores.items()}, time.monotonic()
            command = [*COMMAND, "import", str(file), "--dir", str(system.folder)]
            with subprocess.Popen(command, env=system.env) as process:
                _, status, used = os.wait4(process.pid, 0)
            wall = time.monotonic() - began
            spent = {name: cpu_seconds(each) - before[name] for name, each in stores.items()}
    if status:
        sys.exit("the import failed")
    for name, seconds in {"wall time": wall, "import's CPU": used.ru_utime + used.ru_stime, **spent}.items():
        print(f"{name}: {seconds:.1f} s, {rows / seconds:,.0f} views/s")
    print(f"import's peak memory: {used.ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
