"""Answers the runner's requests. It imports no tensor library until a job needs one."""

import faulthandler
import json
import os
import signal
import sys
import traceback
from importlib.util import find_spec
from typing import TYPE_CHECKING, NoReturn

from . import cloud, contenders, counters, own, pages, startup
from .forks import Parent
from .protocol import VERSION, Failed, Job, Message, Skipped, Unsupported

if TYPE_CHECKING:
    from .sample import Sample


class Session:
    """One sample, kept alive until the runner closes our input."""

    def __init__(self, inherited: list[pages.Run]) -> None:
        # Whatever a library prints goes to stderr, so that it cannot pass for a reply.
        self.replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)
        self.inherited = inherited
        self.parent = Parent()
        self.sample: Sample | startup.Startup | None = None
        self.held = False
        self.is_describing = False

    def serve(self) -> NoReturn:
        for line in os.fdopen(0, "rb", closefd=False):
            try:
                reply = self.answer(json.loads(line))
            except Unsupported as reason:
                reply = {"reply": "unsupported", "reason": str(reason)}
            except Skipped as reason:
                reply = {"reply": "skipped", "reason": str(reason)}
            except Failed as reason:
                # A row has one line for it, and an error as many as it needs.
                text = str(reason) if self.is_describing else " ".join(str(reason).split())
                reply = {"reply": "failed", "reason": text}
            except Exception as error:  # noqa: BLE001 - any failure becomes a row
                traceback.print_exc()
                reply = {"reply": "failed", "reason": f"{type(error).__name__}: {error}"}
            print(json.dumps(reply), file=self.replies, flush=True)
        # An orderly shutdown would free every tensor and unload torch while the runner waits.
        os._exit(0)

    def answer(self, request: Message) -> Message:
        self.is_describing = request["op"] == "describe"
        match request["op"]:
            case "describe":
                described = self.describe(request.get("names") or [])
                return {"reply": "description", "protocol": VERSION, "contenders": described}
            case "prepare":
                return self.prepare(Job.parse(request))
            case "go":
                return self.go()
            case "release":
                if self.sample is None or not self.held:
                    raise ValueError("`release` came before `stopped`")
                return {"reply": "done", **self.sample.report()}
            case "fork":
                return self.fork(request)
            case op:
                raise Unsupported(f"this worker does not know the request `{op}`")

    def describe(self, names: list[str]) -> list[Message]:
        if not any(entry.is_own for entry in contenders.TABLE.values()):
            return contenders.describe(forks=pages.can_populate()) + startup.describe(names)
        if find_spec("numpy") is None:
            raise Failed(f"{sys.executable} has no numpy; install it, or choose another --python")
        self.parent.preload(own.current().name, "numpy")
        # A forked process would lack the threads that the user's module has started.
        forks = pages.can_populate() and len(os.listdir("/proc/self/task")) == 1
        return contenders.describe_own(forks)

    def prepare(self, job: Job) -> Message:
        self.sample, self.held = None, False
        if job.contender in startup.WAYS and job.contender not in contenders.TABLE:
            self.sample = startup.Startup(job)
            return {"reply": "ready"}
        job = contenders.checked(job)
        cloud.allow(job)
        pages.populate(self.inherited)
        from .sample import prepare

        self.sample = prepare(job)
        counters.wait_until_idle()
        return {"reply": "ready"}

    def go(self) -> Message:
        if self.sample is None:
            raise ValueError("`go` came before `prepare`")
        self.sample.take()
        if self.sample.job.hold and self.sample.job.action == "read":
            counters.wait_until_idle()
            self.held = True
            return {"reply": "stopped"}
        return {"reply": "done", **self.sample.report()}

    def fork(self, request: Message) -> Message:
        if self.sample is not None:
            raise ValueError("a process that has prepared a sample cannot fork a fresh one")
        backend = request.get("backend") or "numpy"
        if pid := self.parent.fork(request["contender"], backend, request["socket"]):
            return {"reply": "forked", "pid": pid}
        # The runner learns of the parent's death when the last copy of this closes.
        self.replies.close()
        try:
            Session(self.parent.resident).serve()
        finally:
            os._exit(1)


def serve() -> None:
    cloud.go_offline()
    # A crash then leaves a traceback, and so does a hang, which the runner ends with this signal.
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)
    if len(sys.argv) > 1:
        sys.path[:0] = own.current().paths
        contenders.enter(own.current())
    Session([]).serve()
