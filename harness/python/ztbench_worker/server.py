"""Answers the runner's requests. It imports no tensor library until a job needs one."""

import json
import os
import sys
import traceback
from collections.abc import Callable

from . import contenders
from .protocol import VERSION, Job, Message, Skipped, Unsupported


class Session:
    """One sample, kept alive until the runner closes our input."""

    def __init__(self) -> None:
        self.take: Callable[[], Message] | None = None

    def answer(self, request: Message) -> Message:
        match request["op"]:
            case "describe":
                described = contenders.describe()
                return {"reply": "description", "protocol": VERSION, "contenders": described}
            case "prepare":
                job = Job.parse(request)
                contenders.check(job)
                from .sample import prepare

                self.take = prepare(job)
                return {"reply": "ready"}
            case "go":
                if self.take is None:
                    raise ValueError("`go` came before `prepare`")
                return {"reply": "done", **self.take()}
            case op:
                raise Unsupported(f"this worker does not know the request `{op}`")


def serve() -> None:
    # Whatever a library prints goes to stderr, so that it cannot pass for a reply.
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)

    session = Session()
    for line in sys.stdin.buffer:
        try:
            reply = session.answer(json.loads(line))
        except Unsupported as reason:
            reply = {"reply": "unsupported", "reason": str(reason)}
        except Skipped as reason:
            reply = {"reply": "skipped", "reason": str(reason)}
        except Exception as error:  # noqa: BLE001 - any failure becomes a row
            traceback.print_exc()
            reply = {"reply": "failed", "reason": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)
    # An orderly shutdown would free every tensor and unload torch while the runner waits.
    os._exit(0)
