"""The benchmark. Start it with scripts/bench, which provides the peers and a private machine."""

import os
import platform
import re
import sys
from pathlib import Path

import against_peers
import conditions
import interfaces
import real_host
from schedulers import At

SECTIONS = {
    "start": against_peers.start_up,
    "host": real_host.ordinary_call,
    "waiting": against_peers.waiting,
    "events": conditions.events,
    "retries": conditions.retries,
    "stored": conditions.stored,
    "store": against_peers.store,
    "secrets": against_peers.secrets,
    "firing": against_peers.firing,
    "crashes": against_peers.crashes,
    "interfaces": interfaces.table,
}

chosen = sys.argv[1:] or list(SECTIONS)
if unknown := set(chosen) - set(SECTIONS):
    sys.exit(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
print(f"{os.cpu_count()} cores of {processor[1] if processor else platform.machine()}, Linux {platform.release().split('-')[0]}\n")
os.chdir(Path.home())
At.make_private()
if chosen != ["interfaces"]:
    print("| Measure | delay | Peers | Ratio | Target | |\n|---|---|---|---|---|---|")
for name in chosen:
    SECTIONS[name]()
