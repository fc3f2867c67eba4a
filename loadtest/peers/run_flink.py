"""Flink SQL reads the topic and keeps the grouping sets by hour and by day."""

import os
import subprocess
import threading
import time
from pathlib import Path

from job import CUBOIDS, Job, Result, cells, peak_bytes, serve

SETTINGS = {
    "parallelism.default": "2",
    "pipeline.object-reuse": "true",
    "state.backend.type": "hashmap",
    "execution.checkpointing.interval": "60s",
    "execution.checkpointing.min-pause": "60s",
    "restart-strategy.type": "none",
    "heartbeat.timeout": "10min",  # outlasts any collection of the heap
    "table.local-time-zone": "UTC",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "5s",
    "table.exec.mini-batch.size": "50000",
    "table.optimizer.agg-phase-strategy": "TWO_PHASE",
    "rest.bind-address": "127.0.0.1",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
}


def statements(job: Job) -> list[str]:
    sets = ", ".join(f"({', '.join([grain, *cuboid])})" for grain in ("by_hour", "by_day") for cuboid in CUBOIDS)
    return [
        f"""CREATE TABLE events ({job.time_field} TIMESTAMP_LTZ(3), shop_id STRING, goods_id STRING, sku_id STRING,
            channel STRING, {job.person_field} STRING {", amount DECIMAL(18, 2)" if job.revenue else ""})
        WITH ('connector' = 'kafka', 'topic' = '{job.topic}', 'properties.bootstrap.servers' = '{job.broker}',
            'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
            'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601')""",
        """CREATE TABLE printed (grain STRING, bucket TIMESTAMP(3), shop STRING, goods STRING, sku STRING, channel STRING,
            events BIGINT, people BIGINT, revenue DECIMAL(38, 2)) WITH ('connector' = 'print')""",
        # Only the sample is printed. The test of `events` keeps the planner from filtering before it aggregates.
        f"""INSERT INTO printed SELECT * FROM (
            SELECT IF(by_hour IS NULL, CAST('day' AS STRING), 'hour') AS grain, COALESCE(by_hour, by_day) AS bucket,
                shop, goods, sku, channel, COUNT(*) AS events, COUNT(DISTINCT person) AS people,
                {"SUM(amount)" if job.revenue else 0} AS revenue
            FROM (SELECT FLOOR(moment TO HOUR) AS by_hour, FLOOR(moment TO DAY) AS by_day, * FROM (
                SELECT CAST({job.time_field} AS TIMESTAMP(3)) AS moment, shop_id AS shop, goods_id AS goods, sku_id AS sku,
                    channel, {job.person_field} AS person {", amount" if job.revenue else ""} FROM events))
            GROUP BY GROUPING SETS ({sets}))
        WHERE events < 0 OR {job.sample()}""",
    ]


def command(job: Job) -> list[str]:
    heap = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 6 // 10
    settings = SETTINGS | {"execution.checkpointing.dir": Path(job.scratch).as_uri()}
    return [
        *("java", f"-Xms{heap >> 20}m", f"-Xmx{heap >> 20}m", f"-Xmn{heap * 6 // 10 >> 20}m"),
        *("-XX:+UseParallelGC", "-XX:+UseTransparentHugePages", "-XX:+AlwaysPreTouch"),
        *(f"-Djava.io.tmpdir={job.scratch}", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"),
        *("-cp", f"{job.jars}/*", str(Path(__file__).with_name("RunSql.java"))),
        *(f"--{name}={value}" for name, value in settings.items()),
        *statements(job),
    ]


def run(job: Job) -> Result:
    version = next(Path(job.jars).glob("flink-runtime-*.jar")).stem.removeprefix("flink-runtime-")
    result = Result(f"Flink {version}", 0, 0, 0)
    latest: dict[tuple[str, ...], list[str]] = {}
    with subprocess.Popen(command(job), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as java:

        def stop() -> None:
            result.peak_bytes = peak_bytes(java.pid)
            java.kill()

        if java.stdout is None or "submitted\n" not in java.stdout:
            raise RuntimeError("Flink did not take the job")
        began, cap = time.perf_counter(), threading.Timer(job.cap_seconds, stop)
        cap.daemon = True
        cap.start()
        for line in java.stdout:
            if line == "finished\n":
                cap.cancel()
                stop()
            elif "> +" in line and line.endswith("]\n"):  # such as 1> +U[day, 2025-03-28T00:00, s1, null, null, app, 9, 8, 7.50]
                grain, bucket, *columns = line[line.index("[") + 1 : -2].replace("null", "-").split(", ")
                key = (grain, bucket[:10] if grain == "day" else bucket.replace("T", " ") + ":00", *columns[:4])
                if grain == "day" and set(columns[:4]) == {"-"}:  # the daily totals tell how far it has come
                    result.events += int(columns[4]) - int(latest.get(key, ["0"])[0])
                    result.seconds = time.perf_counter() - began
                latest[key] = columns[4:]
    if not result.peak_bytes:
        raise RuntimeError("Flink failed")
    result.cells = cells([*key, *measures] for key, measures in latest.items())
    return result


if __name__ == "__main__":
    serve(run)
