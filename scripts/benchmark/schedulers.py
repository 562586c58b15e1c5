"""delay and its peers behind one interface, each with a fresh private store."""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from measure import run, start, until


class Scheduler:
    name: str
    add_line: str
    list_line: str
    daemon: subprocess.Popen[bytes]

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=Path.home()))
        self.env = {**os.environ, "DELAY_HOME": f"{self.folder}/store", "DELAY_AUTOSTART": "0"}

    def start(self) -> None:
        raise NotImplementedError

    def kill(self) -> None:
        self.daemon.kill()
        self.daemon.wait()

    def fill(self, count: int) -> None:
        """Adds tasks that stay pending."""
        run("sh", "-c", f"for n in $(seq {count}); do {self.add_line}; done", env=self.env)

    def schedule(self, commands: list[str], lead: float) -> float:
        """Makes the commands fall due together, about `lead` seconds from now, and returns that time."""
        raise NotImplementedError


class Delay(Scheduler):
    name = "delay"
    add_line = "delay add 48h --exec true"
    list_line = "delay list"

    def start(self) -> None:
        self.daemon = start("delay", "watch", env=self.env)
        until((self.folder / "store/pending").exists)

    def schedule(self, commands: list[str], lead: float) -> float:
        due = round(time.time() + lead, 3)
        for command in commands:
            run("delay", "add", "--until", f"@{due:.3f}", "--exec", command, env=self.env)
        return due


class At(Scheduler):
    name = "at"
    add_line = "at -f /dev/null now + 2 days"
    list_line = "atq"

    @staticmethod
    def make_private() -> None:
        for place in ["/var/spool", "/run"]:
            run("mount", "--bind", tempfile.mkdtemp(dir=Path.home()), place)
            os.chmod(place, 0o755)

    def __init__(self) -> None:
        super().__init__()
        shutil.rmtree("/var/spool/cron", ignore_errors=True)
        run("sh", "-c", "mkdir -p /var/spool/cron; cd /var/spool/cron; mkdir -m 1770 atjobs atspool; touch atjobs/.SEQ; chown -R daemon: at*")

    def start(self) -> None:
        Path("/run/atd.pid").unlink(missing_ok=True)
        self.daemon = start("atd", "-f")
        until(Path("/run/atd.pid").exists)

    def schedule(self, commands: list[str], lead: float) -> float:
        # at knows only whole minutes. One job is due when it is submitted, and many when the daemon is let go.
        if len(commands) == 1:
            time.sleep(1 + lead)
            due = time.time()
            run("at", "-M", "now", stdin=commands[0])
            return due
        run("kill", "-STOP", str(self.daemon.pid))
        for command in commands:
            run("at", "-M", "now", stdin=command)
        due = time.time() + 0.2
        start("sh", "-c", f"sleep 0.2; kill -CONT {self.daemon.pid}")
        return due


class Pueue(Scheduler):
    name = "pueue"
    add_line = "pueue add --delay 172800 true"
    list_line = "pueue status"

    def __init__(self) -> None:
        super().__init__()
        shared = {"pueue_directory": str(self.folder), "runtime_directory": str(self.folder), "use_unix_socket": True}
        (self.folder / "pueue.yml").write_text(json.dumps({"shared": shared}))
        self.env["PUEUE_CONFIG_PATH"] = str(self.folder / "pueue.yml")

    def start(self) -> None:
        (self.folder / "pueue.pid").unlink(missing_ok=True)
        self.daemon = start("pueued", env=self.env)
        until(lambda: start("pueue", "parallel", "0", env=self.env).wait() == 0)
        # After a crash it pauses its queue.
        start("pueue", "start", env=self.env).wait()

    def fill(self, count: int) -> None:
        # Each add rewrites the whole state, so one task is copied instead.
        super().fill(1)
        self.kill()
        path = self.folder / "state.json"
        state = json.loads(path.read_text())
        task = next(iter(state["tasks"].values()))
        state["tasks"] = {str(number): {**task, "id": number} for number in range(count)}
        path.write_text(json.dumps(state))
        self.start()

    def schedule(self, commands: list[str], lead: float) -> float:
        due = math.ceil(time.time() + lead)
        for command in commands:
            run("pueue", "add", "--delay", datetime.fromtimestamp(due, UTC).strftime("%Y-%m-%dT%H:%M:%S"), command, env=self.env)
        return due


class APScheduler(Scheduler):
    name = "APScheduler"

    def start(self) -> None:
        program = [sys.executable, str(Path(__file__).with_name("apscheduler_daemon.py")), str(self.folder / "jobs.sqlite")]
        self.daemon = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def schedule(self, commands: list[str], lead: float) -> float:
        assert self.daemon.stdin and self.daemon.stdout
        self.daemon.stdin.write(json.dumps([commands, lead]).encode() + b"\n")
        self.daemon.stdin.flush()
        return float(self.daemon.stdout.readline())
