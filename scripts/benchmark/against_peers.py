"""delay beside sleep, retry, wait-on, at, pueue and APScheduler."""

import os
import random
import statistics
import time
from collections import Counter
from pathlib import Path

from measure import idle_minute, milliseconds, row, run, start, until, whole_process
from schedulers import APScheduler, At, Delay, Pueue, Scheduler

KINDS = [Delay, At, Pueue, APScheduler]


def lines(path: Path) -> list[str]:
    return path.read_text().split() if path.exists() else []


def started(kind: type[Scheduler], pending: int = 0) -> Scheduler:
    scheduler = kind()
    # at and delay are filled faster with no daemon listening.
    if kind is Pueue:
        scheduler.start()
    if pending:
        scheduler.fill(pending)
    if kind is not Pueue:
        scheduler.start()
    return scheduler


def start_up() -> None:
    sleep, dynamic, static = whole_process(["sleep 0", "delay 0", f"{os.environ['STATIC_DELAY']} 0"], 3000)
    [wait_on] = whole_process(["wait-on --window 0 --interval 1 /dev/null"], 10)
    peers = f"sleep {sleep:.2f} ms; wait-on {wait_on:.0f} ms"
    row("Zero wait", f"{dynamic:.2f} ms", peers, f"{dynamic / sleep:.2f}x sleep", "1.5x", dynamic <= 1.5 * sleep)
    row("Zero wait, static build", f"{static:.2f} ms", f"sleep {sleep:.2f} ms", f"{static / sleep:.2f}x sleep", "1.0x", static <= sleep)


def waiting() -> None:
    stamps = {name: Path.home() / f"{name}.stamps" for name in ["delay", "retry", "wait-on"]}
    check = {name: f"date +%s.%N >>{path}; sleep 0.3; false" for name, path in stamps.items()}
    polls = [
        start("delay", "--now", "--every", "1s", "--attempts", "20", "--", "sh", "-c", check["delay"]),
        start("retry", "--delay=1", "--times=20", "--", "sh", "-c", check["retry"]),
        start("wait-on", "--interval", "1000", "--timeout", "21000", f"command:{check['wait-on']}"),
    ]
    for poll in polls:
        poll.wait()
    drift = {name: abs(1000 * (float(lines(path)[19]) - float(lines(path)[0]) - 19)) for name, path in stamps.items()}
    peers = f"retry {drift['retry']:.0f} ms; wait-on {drift['wait-on']:.0f} ms"
    row("Drift over 20 polls of a 300 ms check", f"{drift['delay']:.1f} ms", peers, "", "9 ms", drift["delay"] <= 9)

    waits = {"delay": start("delay", "1h"), "sleep": start("sleep", "1h"), "wait-on": start("wait-on", "never")}
    daemons = {"0": started(Delay), "1,000": started(Delay, 1000), "10,000": started(Delay, 10_000), "at": started(At, 1000), "pueue": started(Pueue, 1000)}
    processes = waits | {name: scheduler.daemon for name, scheduler in daemons.items()}
    idle = idle_minute({name: process.pid for name, process in processes.items()})
    for process in processes.values():
        process.kill()
    said = {name: str(figures) for name, figures in idle.items()}
    peers = f"sleep {said['sleep']}; wait-on {said['wait-on']}"
    row("While waiting: private / resident memory, wake-ups a minute", said["delay"], peers, "", "1 MiB private, 6", idle["delay"].private <= 1 and idle["delay"].wakes <= 6)
    for count, size, wakes in [("0", 1, 0), ("1,000", 1, 6), ("10,000", 4, 6)]:
        peers = f"at {said['at']}; pueue {said['pueue']}" if count == "1,000" else ""
        row(f"Idle watcher, {count} tasks", said[count], peers, "", f"{size} MiB private, {wakes}", idle[count].private <= size and idle[count].wakes <= wakes)


def store() -> None:
    add, listing = {}, {}
    for kind in KINDS[:3]:
        for pending in [0, 10_000]:
            scheduler = started(kind, pending)
            time.sleep(1)
            [listing[kind.name]] = whole_process([kind.list_line], 25, scheduler.env)
            [add[kind.name, pending]] = whole_process([kind.add_line], 100, scheduler.env)
            scheduler.kill()
    said = {kind.name: f"{add[kind.name, 0]:.1f} / {add[kind.name, 10_000]:.1f} ms" for kind in KINDS[:3]}
    ratio, growth = add["delay", 10_000] / add["at", 10_000], add["delay", 10_000] / add["delay", 0]
    peers = f"at {said['at']}; pueue {said['pueue']}"
    row("Durable add, 0 / 10,000 pending", said["delay"], peers, f"{ratio:.2f}x at", "1.5x, and flat", ratio <= 1.5 and growth < 1.25)
    peers, ratio = f"at {listing['at']:.0f} ms; pueue {listing['pueue']:.0f} ms", listing["delay"] / listing["at"]
    row("List 10,000", f"{listing['delay']:.0f} ms", peers, f"{ratio:.2f}x at", "1x", ratio <= 1)


def secrets() -> None:
    delay = started(Delay)
    delay.env |= {f"SERVICE_{number}_TOKEN": os.urandom(20).hex() for number in range(5)}
    first = milliseconds(lambda: run(*delay.add_line.split(), env=delay.env))
    [few] = whole_process([delay.add_line], 100, delay.env)
    delay.fill(10_000)
    time.sleep(1)
    [many] = whole_process([delay.add_line], 100, delay.env)
    keepers = run("pgrep", "-f", "^delay keep").split()
    run("kill", *keepers)
    delay.kill()
    said = f"{first:.0f} / {few:.1f} / {many:.1f} ms, {len(keepers)}"
    row("Add with 5 secrets, first / next / 10,000th, and keepers", said, "", "", "flat, 1", many < 1.25 * few and len(keepers) == 1)


def firing() -> None:
    late, burst = {}, {}
    for kind in KINDS:
        scheduler = started(kind)
        log = scheduler.folder / "stamps"
        stamp, dues = f"date +%s.%N >>{log}", []
        for count in range(1, 201 if kind in (Delay, APScheduler) else 21):
            dues.append(scheduler.schedule([stamp], 0.05 + random.random() / 20))
            time.sleep(max(dues[-1] - time.time(), 0) + 0.02)
            until(lambda: len(lines(log)) == count)
        late[kind.name] = sorted(1000 * (float(at) - due) for at, due in zip(lines(log), dues))
        spans = []
        for _ in range(3):
            log.unlink()
            due = scheduler.schedule([stamp] * 200, 4)
            time.sleep(max(due - time.time(), 0) + 1)
            until(lambda: len(lines(log)) == 200)
            spans.append(max(map(float, lines(log))) - due)
        burst[kind.name] = statistics.median(spans)
        scheduler.kill()
    ranks = {name: (statistics.median(times), times[len(times) * 99 // 100 - 1]) for name, times in late.items()}
    said = {name: f"{middle:.1f} / {high:.1f} ms" for name, (middle, high) in ranks.items()}
    met = ranks["delay"][0] <= ranks["APScheduler"][0] and late["delay"][0] >= 0
    peers = "; ".join(f"{kind.name} {said[kind.name]}" for kind in KINDS[1:])
    row("Due time to start of command, p50 / p99", said["delay"], peers, "", "ahead of APScheduler, never early", met)
    peers = "; ".join(f"{kind.name} {burst[kind.name]:.2f} s" for kind in KINDS[1:])
    row("200 tasks due at once", f"{burst['delay']:.2f} s", peers, "", "0.5 s", burst["delay"] <= 0.5)


def crashes() -> None:
    faults = {}
    for kind in KINDS:
        lost = twice = 0
        for _ in range(5):
            scheduler = started(kind)
            log, moment = scheduler.folder / "runs", random.randrange(1, 100)
            scheduler.schedule([f"echo {number} >>{log}" for number in range(200)], 4)
            until(lambda: len(lines(log)) >= moment)
            scheduler.kill()
            scheduler.start()
            until(lambda: len(set(lines(log))) == 200, seconds=10)
            time.sleep(1)
            scheduler.kill()
            runs = Counter(lines(log))
            lost, twice = lost + 200 - len(runs), twice + sum(count > 1 for count in runs.values())
        faults[kind.name] = f"{lost}, {twice}"
    peers = "; ".join(f"{kind.name} {faults[kind.name]}" for kind in KINDS[1:])
    row("`kill -9` in 5 bursts of 200: not run, run twice", faults["delay"], peers, "", "0, 0", faults["delay"] == "0, 0")
