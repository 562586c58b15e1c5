"""Every other command and agent tool, with an empty store and with 1,000 and 10,000 tasks."""

import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from typing import Any

from against_peers import started
from measure import Env, milliseconds, run, until, whole_process
from schedulers import Delay

RUNS = 30
LATER = {"after": "48h", "observed": "a", "reason": "b", "recheck": "c"}


def median(work: Callable[[], object]) -> float:
    return statistics.median(milliseconds(work) for _ in range(RUNS))


class Courier:
    """Speaks to a courier on its stdio, as its host does."""

    def __init__(self, host: str, env: Env) -> None:
        self.process = subprocess.Popen(["delay", "courier", host], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)

    def send(self, **message: Any) -> None:
        print(json.dumps(message), file=self.process.stdin)

    def receive(self) -> Any:
        assert self.process.stdout
        answer = json.loads(self.process.stdout.readline())
        assert "error" not in answer, answer
        if "id" not in answer:
            return self.receive()
        return answer

    def call(self, method: str, **params: Any) -> Any:
        self.send(id=1, method=method, params=params)
        while "method" in (answer := self.receive()):
            self.send(id=answer["id"], result={"stage": "running"})
        return answer["result"]


def commands(env: Env) -> dict[str, float]:
    os.makedirs(f"{env['HOME']}/.dsh/sessions/project/s", exist_ok=True)
    task = run("delay", "add", "48h", "--host", "dsh", "--session", "s", env=env).strip()
    ended = run("delay", "add", "--now", env=env).strip()
    lines = {
        "`add`": "add 48h --exec true",
        "`add --key`": "add 48h --key k --exec true",
        "`show`": f"show {task}",
        "`show`, by prefix": f"show {task[:6]}",
        "`wait`, on an ended task": f"wait {ended}",
        "`grant`": f"grant {task} --allow bash --max-calls 1 --valid 1h",
        "`pause status`": "pause status",
        "`install claude --dry-run`": "install claude --dry-run",
        "`doctor`": "doctor --json",
        "`watch --once`": "watch --once",
        "`list`": "list",
        "`list --json`": "list --json",
    }
    run("delay", "install", "dsh", env=env)
    courier = Courier("dsh", env)
    until(lambda: subprocess.run(["delay", "doctor"], env=env, capture_output=True, check=False).returncode == 0)
    # Listing comes first, while the store is still the size that the column says.
    times = {name: whole_process([f"delay {line}"], RUNS, env)[0] for name, line in reversed(lines.items())}
    courier.process.kill()
    run("delay", "cancel", task, env=env)
    for verb in ["cancel", "fire"]:
        ids = [run("delay", "add", "48h", env=env).strip() for _ in range(RUNS)]
        times[f"`{verb}`"] = median(lambda: run("delay", verb, ids.pop(), env=env))
    return {name: times[name] for name in lines} | times


def tools(call: Callable[[str, dict[str, Any]], object]) -> dict[str, float]:
    ids: list[str] = []

    def add(tool: str, arguments: dict[str, Any]) -> None:
        ids.extend(re.findall(r"Stored as task (\w+)", str(call(tool, arguments))))

    return {
        "`delay_list`": median(lambda: call("delay_list", {})),
        "`delay_schedule`": median(lambda: add("delay_schedule", LATER)),
        "`delay_poll`": median(lambda: add("delay_poll", {**LATER, "command": ["true"]})),
        "`delay_cancel`": median(lambda: call("delay_cancel", {"id": ids.pop()})),
    }


def plugin(env: Env) -> dict[str, float]:
    courier, here = Courier("dsh", env), {"session": "live", "dir": "/usr"}
    courier.send(method="sessions", params=[{**here, "run": "r", "busy": True}])
    times = tools(lambda tool, arguments: courier.call("tool", **here, tool=tool, input=arguments, approved=True))

    def round_trip() -> None:
        run("delay", "pause", env=env)
        courier.send(id=1, method="boundary", params=here)
        while courier.call("pause", **here, word="status")["phase"] != "paused":
            pass
        run("delay", "resume", env=env)
        courier.receive()

    times["Pause, hold and resume"] = median(round_trip)
    times["The button's state"] = median(lambda: courier.call("pause", **here, word="status"))

    run("delay", "add", "--now", "--host", "dsh", "--session", "live", env=env)
    while (request := courier.receive())["method"] != "wake":
        courier.send(id=request["id"], result=None)
    turn = {**here, "attempt": request["params"]["attempt"]}
    courier.call("claim", **turn)
    times["A gated read"] = median(lambda: courier.call("gate", **turn, tool="read", input={"file_path": "notes"}))
    run("delay", "grant", turn["attempt"][:8], "--allow", "write", "--max-calls", "100", "--valid", "1h", env=env)
    times["A granted write"] = median(lambda: courier.call("gate", **turn, tool="write", input={"file_path": "notes"}))
    times["`/delay show`"] = median(lambda: courier.call("slash", **here, line=f"show {turn['attempt'][:8]}"))
    courier.process.kill()
    return times


def table() -> None:
    columns = []
    for pending in [0, 1000, 10_000]:
        delay = started(Delay, pending)
        time.sleep(1)
        env = {**delay.env, "PATH": f"{os.environ['PATH'].split(':')[0]}:/usr/bin:/bin", "HOME": str(delay.folder)}
        columns.append(commands(env) | plugin(env))
        delay.kill()
    print("\n| Milliseconds | Empty store | 1,000 tasks | 10,000 tasks |\n|---|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | " + " | ".join(f"{column[name]:.1f}" for column in columns) + " |")
