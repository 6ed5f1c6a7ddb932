"""Two baseline apps, which run on the same ASGI server and core as Armwise."""

import os
import random
import sqlite3
import threading
from typing import Any

import orjson
from fastapi import FastAPI
from pydantic import BaseModel


async def handle_minimal_request(_scope: Any, receive: Any, send: Any) -> None:
    """An ASGI app that only parses the request and responds: the upper bound on throughput."""
    request = orjson.loads((await receive())["body"])
    body = orjson.dumps({"arm": "0", "unit": request["unit"]})
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


class ChooseRequest(BaseModel):
    """The body of the plain app's only route."""

    experiment: str
    unit: str


def create_plain_app() -> FastAPI:
    """Return an app with one durable transaction per request, and no authentication or policy."""
    app, lock = FastAPI(), threading.Lock()
    database = sqlite3.connect(os.environ["BASELINE_DATABASE_PATH"], check_same_thread=False)
    database.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
        "CREATE TABLE decisions (experiment, unit, arm, UNIQUE (experiment, unit));"
        "CREATE TABLE counts (arm PRIMARY KEY, n);"
    )

    @app.post("/choose")
    def choose_arm(body: ChooseRequest) -> dict[str, int]:
        arm = random.randrange(10)
        with lock, database:
            row = (body.experiment, body.unit, arm)
            database.execute("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?)", row)
            database.execute(
                "INSERT INTO counts VALUES (?, 1) ON CONFLICT DO UPDATE SET n = n + 1", (arm,)
            )
        return {"arm": arm}

    return app
