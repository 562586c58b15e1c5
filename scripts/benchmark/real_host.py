"""What delay's mod adds to a tool call in an ordinary turn, timed through the real Claude Code."""

import http.server
import json
import os
import statistics
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

from measure import Env, row, run

CALLS = 40
ROUNDS = 7


def reply(number: int, file: Path) -> str:
    """A reply that reads the file, or after enough of those, one that ends the turn."""
    block: dict[str, Any] = {"type": "tool_use", "id": f"toolu_{number}", "name": "Read", "input": {}}
    delta = {"type": "input_json_delta", "partial_json": json.dumps({"file_path": str(file), "offset": number + 1, "limit": 1})}
    stop = "tool_use"
    if number >= CALLS:
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}, "end_turn"
    usage = {"input_tokens": 10, "output_tokens": 5}
    events: list[dict[str, Any]] = [
        {"type": "message_start", "message": {"id": f"msg_{number}", "role": "assistant", "model": "scripted", "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def serve(file: Path, arrivals: list[float]) -> str:
    """Starts a scripted model that notes when each request comes, and returns its address."""

    class Model(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            body = reply(len(arrivals), file).encode()
            arrivals.append(time.perf_counter())
            self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n" + body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def ordinary_call() -> None:
    run("ip", "link", "set", "lo", "up")
    file = Path.cwd() / "notes"
    file.write_text("a line\n" * 2 * CALLS)
    arrivals: list[float] = []
    model = {"ANTHROPIC_BASE_URL": serve(file, arrivals), "ANTHROPIC_API_KEY": "scripted", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    homes: dict[str, Env] = {name: {"PATH": os.environ["PATH"], "HOME": tempfile.mkdtemp(), **model} for name in ["with", "without"]}
    run("delay", "install", "claude", env=homes["with"])
    steps: dict[str, list[float]] = {name: [] for name in homes}
    for _ in range(ROUNDS):
        for name, env in homes.items():
            arrivals.clear()
            run(os.environ["REAL_CLAUDE"], "-p", "--permission-mode", "default", "read", env=env)
            steps[name].append(1000 * statistics.median(later - earlier for earlier, later in pairwise(arrivals)))
    ours, bare = statistics.median(steps["with"]), statistics.median(steps["without"])
    noise = max(steps["without"]) - min(steps["without"])
    peers = f"without delay {bare:.1f} ms, in a range of {noise:.1f} ms"
    row("A step of an ordinary turn in Claude Code", f"{ours:.1f} ms", peers, f"{ours / bare:.2f}x", "within that range", ours - bare <= noise)
