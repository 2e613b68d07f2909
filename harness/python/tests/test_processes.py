"""Holding a result, forking, and what a sample says of its process."""

import os
import signal
import sys
import tempfile
import time
import unittest
from pathlib import Path

from client import ORDINARY, Dataset, Forked, Worker, write

MIB = 1 << 20


def states(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [(task / "stat").read_text().rpartition(")")[2].split()[0] for task in tasks]


@unittest.skipUnless(sys.platform == "linux", "needs Linux")
class ProcessTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.worker = cls.enterClassContext(Worker())
        cls.contenders = cls.worker.describe()

    def written(self, name, tensors=ORDINARY, where=None):
        data = Dataset(self.enterContext(tempfile.TemporaryDirectory(dir=where)), tensors)
        job = data.job(self.contenders[name])
        self.assertEqual(write(self.worker, self.contenders[name], job)["reply"], "done")
        return data, {**job, "action": "read", "scenario": "fastest"}

    def parent(self):
        if not self.contenders["py_npy"]["forks"]:
            self.skipTest("this kernel cannot populate a child's pages")
        return self.enterContext(Worker())

    def test_a_held_read_reports_when_it_is_released(self):
        data, job = self.written("py_npy")
        self.assertEqual(self.worker.ask("prepare", hold=True, **job), {"reply": "ready"})
        self.assertEqual(self.worker.ask("release")["reply"], "failed")
        before = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
        self.assertEqual(self.worker.ask("go"), {"reply": "stopped"})
        after = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
        reply = self.worker.ask("release")
        self.assertCountEqual(reply["tensors"], data.digests)
        self.assertTrue(before < reply["start_ns"] < reply["start_ns"] + reply["total_ns"] < after)

    def test_every_contender_serves_a_forked_sample_and_leaves_its_parent_one_thread(self):
        parent = self.parent()
        for name, contender in self.contenders.items():
            with self.subTest(name):
                if contender["unavailable"]:
                    self.assertEqual(
                        parent.ask("fork", contender=name, socket="")["reply"], "skipped"
                    )
                    continue
                data, job = self.written(name)
                with Forked(parent, contender=name) as child:
                    self.assertEqual(child.sample(hold=True, **job), {"reply": "stopped"})
                    self.assertCountEqual(child.ask("release")["tensors"], data.digests)
                self.assertEqual(len(states(parent.pid)), 1)

    def test_children_are_fresh_and_reaped(self):
        parent = self.parent()
        _, job = self.written("py_npy")
        with Forked(parent, contender="py_npy") as first:
            first.sample(**job)
            with Forked(parent, contender="py_npy") as second:
                self.assertEqual(second.ask("go")["reply"], "failed")
            self.assertIn("`go` came before `prepare`", second.last_words)
            os.kill(first.pid, signal.SIGKILL)
        for _ in range(1000):
            if not any(Path(f"/proc/{child.pid}").exists() for child in (first, second)):
                return
            time.sleep(0.01)
        self.fail("a child is left as a zombie")

    def test_a_wrong_socket_is_a_reply(self):
        reply = self.parent().ask("fork", contender="py_npy", socket="/no/such/socket")
        self.assertEqual(reply["reply"], "failed")

    def test_a_forked_sample_faults_and_weighs_as_a_spawned_one_does(self):
        _, job = self.written("py_h5py", [(f"w{i}", "f32", (64,)) for i in range(300)])
        with Worker() as worker, Forked(self.parent(), contender="py_h5py") as child:
            spawned, forked = worker.sample(**job), child.sample(**job)
        self.assertLess(forked["minor_faults"], spawned["minor_faults"] + 100)
        for field in "peak_memory_bytes", "private_memory_bytes":
            self.assertAlmostEqual(forked[field], spawned[field], delta=4 * MIB)

    def test_private_memory_counts_copies_and_no_mapped_pages(self):
        tensors = [("small", "f64", (1,)), ("large", "f64", (3 * MIB,))]
        for where in None, "/dev/shm":
            _, job = self.written("py_gguf", tensors, where)
            replies = []
            for how in {"selection": ["small"]}, {}, {"scenario": "full_load"}:
                with Worker() as worker:
                    replies.append(worker.sample(**job | how))
            for field, growth in ("peak_memory_bytes", [24, 48]), ("private_memory_bytes", [0, 24]):
                for reply, mib in zip(replies[1:], growth, strict=True):
                    grown = reply[field] - replies[0][field]
                    self.assertAlmostEqual(grown, mib * MIB, delta=5 * MIB, msg=(where, field))
