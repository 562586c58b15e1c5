"""APScheduler with its SQLite store. Reads `[commands, lead]` lines, and answers each with the due time."""

import json
import sys
import time
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

scheduler = BackgroundScheduler(jobstores={"default": {"type": "sqlalchemy", "url": f"sqlite:///{sys.argv[1]}"}}, timezone=UTC)
scheduler.start()
for commands, lead in map(json.loads, sys.stdin):
    due = time.time() + lead
    for command in commands:
        scheduler.add_job("os:system", "date", [command], run_date=datetime.fromtimestamp(due, UTC), misfire_grace_time=None)
    print(due, flush=True)
