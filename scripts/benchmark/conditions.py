"""Conditions and retries, beside wait-on, wait-for-it, pidwait and retry."""

import http.server
import os
import random
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from measure import row, run, start, until, whole_process
from schedulers import Delay

Trial = Callable[[], tuple[list[str], Callable[[], object]]]
WAIT = ["delay", "--quiet", "--for", "1m"]


def reaction(trial: Trial, runs: int, settle: float = 0.2) -> float:
    """Median milliseconds from an event to the exit of the command that waits for it."""
    times = []
    for _ in range(runs):
        command, happen = trial()
        process = start(*command)
        time.sleep(settle + random.random() / 4)
        began = time.perf_counter()
        kept = happen()
        if process.wait() != 0:
            raise RuntimeError(f"{command} failed")
        times.append(1000 * (time.perf_counter() - began))
        del kept
    return statistics.median(times)


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def share_of_a_core(pid: int, seconds: float) -> float:
    before = processor_seconds(pid)
    time.sleep(seconds)
    return 100 * (processor_seconds(pid) - before) / seconds


def new_path() -> Path:
    return Path.home() / os.urandom(6).hex()


def new_port() -> int:
    return random.randrange(10_000, 30_000)


def file_trial(command: list[str]) -> Trial:
    def trial() -> tuple[list[str], Callable[[], object]]:
        path = new_path()
        return [*command, str(path)], lambda: path.write_text("ready\n")

    return trial


def process_trial(command: Callable[[int], list[str]]) -> Trial:
    def trial() -> tuple[list[str], Callable[[], object]]:
        job = start("sleep", "600")

        def end() -> None:
            job.kill()
            job.wait()

        return command(job.pid), end

    return trial


def port_trial(command: list[str], scheme: str = "") -> Trial:
    def trial() -> tuple[list[str], Callable[[], object]]:
        port = new_port()
        return [*command, f"{scheme}127.0.0.1:{port}"], lambda: socket.create_server(("127.0.0.1", port))

    return trial


class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if self.path in HEALTHY else 503)
        self.end_headers()

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, *_: object) -> None:
        pass


HEALTHY: set[str] = set()


def url_trial(command: list[str], port: int) -> Trial:
    def trial() -> tuple[list[str], Callable[[], object]]:
        path = f"/{new_path().name}"
        return [*command, f"http://127.0.0.1:{port}{path}"], lambda: HEALTHY.add(path)

    return trial


def events() -> None:
    run("ip", "link", "set", "lo", "up")
    file, line = (reaction(file_trial([*WAIT, *flags, "--file"]), 15) for flags in ([], ["--match", "ready"]))
    peer = reaction(file_trial(["wait-on"]), 3, settle=1)
    worst = max(file, line)
    row("From a file appearing / a line being written, to exit", f"{file:.1f} / {line:.1f} ms", f"wait-on {peer:.0f} ms", f"1/{peer / worst:.0f}", "1/100", worst <= peer / 100)

    ours = reaction(process_trial(lambda pid: [*WAIT, "--pid", str(pid)]), 15)
    peer = reaction(process_trial(lambda _: ["pidwait", "-x", "sleep"]), 15)
    row("From a process ending to exit", f"{ours:.2f} ms", f"pidwait {peer:.2f} ms", f"{ours / peer:.2f}x", "2x", ours <= 2 * peer)

    server = http.server.HTTPServer(("127.0.0.1", 0), Health)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    script = reaction(port_trial(["wait-for-it"]), 5)
    kinds = {
        "port opening": (port_trial([*WAIT, "--tcp"]), port_trial(["wait-on"], "tcp:"), f"; wait-for-it {script:.0f} ms"),
        "URL turning healthy": (url_trial([*WAIT, "--http"], server.server_port), url_trial(["wait-on"], server.server_port), ""),
    }
    for name, (own_trial, peer_trial, others) in kinds.items():
        ours, peer = reaction(own_trial, 21), reaction(peer_trial, 11, settle=0.7)
        waiting = start(*own_trial()[0])
        load = share_of_a_core(waiting.pid, 8)
        waiting.kill()
        said = f"{ours:.0f} ms, at {load:.1f}% of a core"
        row(f"From a loopback {name} to exit", said, f"wait-on {peer:.0f} ms{others}", f"1/{peer / ours:.1f}", "1/5, under 1%", ours <= peer / 5 and load < 1)

    sleep, file, port = whole_process(["sleep 0", "delay --for 1m --file /", f"delay --for 1m --tcp 127.0.0.1:{server.server_port}"], 1000)
    row("A file / a port that is there already", f"{file:.2f} / {port:.2f} ms", f"sleep {sleep:.2f} ms", f"{file / sleep:.2f}x / {port / sleep:.2f}x", "1.5x", max(file, port) <= 1.5 * sleep)


def retries() -> None:
    for name, size, runs in [("1 KB", 1000, 1000), ("1 GB", 10**9, 5)]:
        job = f"head -c {size} /dev/zero"
        ours, peer = whole_process([f"delay retry -- {job}", f"retry -- {job}"], runs)
        timed = subprocess.run(["/usr/bin/time", "-f", "%M", "delay", "retry", *job.split()], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        peak = int(timed.stderr) / 1024
        row(f"`retry` around {name} of output", f"{ours:.1f} ms, {peak:.0f} MiB", f"retry {peer:.1f} ms", f"{ours / peer:.2f}x", "1x, 20 MiB", ours <= peer and peak < 20)


def stored() -> None:
    delay = Delay()
    stamps = delay.folder / "stamps"
    paths = [new_path() for _ in range(1000)]
    for path in paths:
        run("delay", "add", "--for", "1h", "--file", str(path), "--exec", f"date +%s.%N >>{stamps}", env=delay.env)
    delay.start()
    time.sleep(8)
    load = share_of_a_core(delay.daemon.pid, 20)
    runners = subprocess.run(["pgrep", "-f", "^delay run"], capture_output=True, check=False).stdout.split()
    late = []
    for count, path in enumerate(paths[:21], 1):
        began = time.time()
        path.touch()
        until(lambda: stamps.exists() and len(stamps.read_text().split()) == count)
        late.append(1000 * (float(stamps.read_text().split()[-1]) - began))
        time.sleep(0.05)
    delay.kill()
    middle = statistics.median(late)
    said = f"{len(runners)}, {load:.1f}% of a core, {middle:.0f} ms"
    row("1,000 stored waits on files: processes, load, and time to a command's start", said, "", "", "0, none, 20 ms", not runners and load < 0.5 and middle <= 20)

    delay = Delay()
    log = delay.folder / "syncs"
    run("delay", "add", "--every", "1s", "--for", "1h", "--", "false", env=delay.env)
    traced = start("strace", "-f", "-ttt", "-o", str(log), "-e", "trace=rename,renameat,renameat2", "timeout", "13", "delay", "watch", env=delay.env)
    steady = time.time() + 3
    traced.wait()
    writes = sum("/pending/" in line and float(line.split()[1]) > steady for line in log.read_text().splitlines())
    row("Synced writes in 10 checks whose answer stays", str(writes), "", "", "one a minute", writes <= 1)

    delay = Delay()
    for _ in range(1000):
        run("delay", "add", "--every", "1s", "--for", "1h", "--stop-on-failure", "--", "true", env=delay.env)

    def checks() -> int:
        return sum(int(line.split('"checks":')[1].split(",")[0]) for line in map(Path.read_text, delay.folder.rglob("tallies/*")) if line)

    delay.start()
    time.sleep(10)
    before = checks()
    time.sleep(10)
    rate = (checks() - before) / 10
    delay.kill()
    row("1,000 stored polls of `true` at 1 s", f"{rate:.0f} checks a second", "", "", "1,000", rate >= 990)
