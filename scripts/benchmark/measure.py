"""Ways to measure, and to print a row."""

import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Env = dict[str, str]


def run(*command: str, env: Env | None = None, stdin: str = "") -> str:
    return subprocess.run(command, env=env, input=stdin, text=True, capture_output=True, check=True).stdout


def start(*command: str, env: Env | None = None) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def until(condition: Callable[[], object], seconds: float = 120) -> bool:
    end = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > end:
            return False
        time.sleep(0.01)
    return True


def whole_process(commands: list[str], runs: int, env: Env | None = None, prepare: str | None = None) -> list[float]:
    """Median milliseconds of each command. They take turns, so that a noisy moment falls on all alike."""
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(5):
        with tempfile.NamedTemporaryFile() as report:
            flags = ["--warmup", str(runs // 50), "--runs", str(max(runs // 5, 1)), "--export-json", report.name]
            run("hyperfine", "-N", *flags, *(["--prepare", prepare] if prepare else []), *commands, env=env)
            for kept, result in zip(times, json.loads(Path(report.name).read_text())["results"]):
                kept += result["times"]
    return [1000 * statistics.median(kept) for kept in times]


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def status(path: Path, field: str) -> int:
    return sum(map(int, re.findall(rf"^{field}:\s+(\d+)", path.read_text(), re.MULTILINE)))


class Idle(NamedTuple):
    """A process's memory in MiB, and how often its threads went to sleep in one minute."""

    private: float
    resident: float
    wakes: int

    def __str__(self) -> str:
        return f"{self.private:.1f} / {self.resident:.1f} MiB, {self.wakes}"


def idle_minute(pids: dict[str, int]) -> dict[str, Idle]:
    def mebibytes(pid: int, field: str) -> float:
        return status(Path(f"/proc/{pid}/status"), field) / 1024

    def sleeps(pid: int) -> int:
        return sum(status(thread / "status", "voluntary_ctxt_switches") for thread in Path(f"/proc/{pid}/task").iterdir())

    time.sleep(5)
    before = {name: sleeps(pid) for name, pid in pids.items()}
    time.sleep(60)
    return {name: Idle(mebibytes(pid, "RssAnon"), mebibytes(pid, "VmRSS"), sleeps(pid) - before[name]) for name, pid in pids.items()}


def row(measure: str, ours: str, peers: str, ratio: str, target: str, met: bool) -> None:
    print(f"| {measure} | {ours} | {peers} | {ratio} | {target} | {'met' if met else '**missed**'} |", flush=True)
