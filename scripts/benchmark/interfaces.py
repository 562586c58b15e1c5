"""Every other command, hook and agent tool, with an empty store and with 1,000 and 10,000 tasks."""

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
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin)

    def receive(self) -> Any:
        assert self.process.stdout
        answer = json.loads(self.process.stdout.readline())
        assert "error" not in answer and '"isError": true' not in json.dumps(answer), answer
        return answer

    def call(self, method: str, **params: Any) -> Any:
        self.send(id=1, method=method, params=params)
        return self.receive()["result"]


def commands(env: Env) -> dict[str, float]:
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
    until(lambda: subprocess.run(["delay", "doctor"], env=env, capture_output=True).returncode == 0)
    # Listing comes first, while the store is still the size that the column says.
    times = {name: whole_process([f"delay {line}"], RUNS, env)[0] for name, line in reversed(lines.items())}
    courier.process.kill()
    run("delay", "cancel", task, env=env)
    for verb in ["cancel", "fire"]:
        ids = [run("delay", "add", "48h", env=env).strip() for _ in range(RUNS)]
        times[f"`{verb}`"] = median(lambda: run("delay", verb, ids.pop(), env=env))
    return {name: times[name] for name in lines} | times


def tools(host: str, call: Callable[[str, dict[str, Any]], object]) -> dict[str, float]:
    ids: list[str] = []

    def add(tool: str, arguments: dict[str, Any]) -> None:
        ids.extend(re.findall(r"Stored as task (\w+)", str(call(tool, arguments))))

    return {
        f"`delay_list`, {host}": median(lambda: call("delay_list", {})),
        f"`delay_schedule`, {host}": median(lambda: add("delay_schedule", LATER)),
        f"`delay_poll`, {host}": median(lambda: add("delay_poll", {**LATER, "command": ["true"]})),
        f"`delay_cancel`, {host}": median(lambda: call("delay_cancel", {"id": ids.pop()})),
    }


def dsh(env: Env) -> dict[str, float]:
    courier, here = Courier("dsh", env), {"session": "live", "dir": "/"}
    courier.send(method="sessions", params=[{**here, "run": "r", "busy": True}])
    times = tools("DSH", lambda tool, arguments: courier.call("tool", **here, tool=tool, input=arguments, approved=True))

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
    turn = {**here, "launch": request["params"]["launch"]}
    courier.call("claim", **turn)
    times["A gated call, DSH"] = median(lambda: courier.call("gate", **turn, tool="read", input={}))
    courier.process.kill()
    return times


def claude(env: Env) -> dict[str, float]:
    env = {**env, "CLAUDE_PID": str(os.getpid())}
    courier = Courier("claude", env)
    courier.call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "bench", "version": "1"})
    courier.send(method="notifications/initialized")

    def call(tool: str, arguments: dict[str, Any]) -> object:
        ticket = {"session_id": "live", "cwd": "/", "tool_name": f"mcp__delay__{tool}", "tool_input": arguments, "tool_use_id": "t"}
        run("delay", "hook", "claude", "ticket", env=env, stdin=json.dumps(ticket))
        return courier.call("tools/call", name=tool, arguments=arguments, _meta={"claudecode/toolUseId": "t"})

    times = tools("Claude Code, with its hook", call)
    courier.process.kill()
    prompt = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "live", "prompt_id": "p", "prompt": "hello"})
    times["The hook at each prompt"] = median(lambda: run("delay", "hook", "claude", "note", env={**env, "CLAUDE_CODE_SESSION_ID": "live"}, stdin=prompt))
    return times


def table() -> None:
    columns = []
    for pending in [0, 1000, 10_000]:
        delay = started(Delay, pending)
        time.sleep(1)
        env = {**delay.env, "PATH": f"{os.environ['PATH'].split(':')[0]}:/usr/bin:/bin", "HOME": str(delay.folder)}
        columns.append(commands(env) | dsh(env) | claude(env))
        delay.kill()
    print("\n| Milliseconds | Empty store | 1,000 tasks | 10,000 tasks |\n|---|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | " + " | ".join(f"{column[name]:.1f}" for column in columns) + " |")
