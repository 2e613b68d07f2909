"""The GitHub Action's script, in a shallow checkout, with a `gh` that only takes notes."""

import os
import sys

from test_own_loader import HUNGRY, ROOT, Repository

# It lists the comment 7 once one has been posted.
GH = """#!/bin/sh
echo "$GH_TOKEN $*" >>"$NOTES"
for last; do :; done
case $* in
*--method*) [ "$GH_TOKEN" = writes ] && cp "${last#body=@}" "$NOTES.comment" ;;
*) [ ! -f "$NOTES.comment" ] || echo 7 ;;
esac
"""


class ActionTest(Repository):
    def gate(self, status, **inputs):
        """Gives the last call of `gh`, and the comment."""
        self.env |= {f"INPUT_{name.upper()}": value for name, value in inputs.items()}
        self.said = self.call(ROOT / "scripts/gate-pull-request", status=status)
        notes = self.temporary / "notes"
        return notes.read_text().splitlines()[-1], notes.with_suffix(".comment").read_text()

    def test_one_comment_holds_the_latest_verdict(self):
        self.put("tiny.toml", "[[group]]\nsize = 1\ncache = 'warm'")
        self.commit("base")
        base = self.call("git", "rev-parse", "HEAD").strip()
        self.put("mylib.py", HUNGRY)
        self.commit("change")
        checkout = self.temporary / "checkout"
        self.call("git", "clone", "--depth=1", "--no-tags", self.folder.as_uri(), checkout)
        self.folder = checkout
        self.put("../bin/gh", GH)
        (self.temporary / "bin/gh").chmod(0o755)
        self.env |= {
            "PATH": f"{self.temporary / 'bin'}:{os.environ['PATH']}",
            "NOTES": str(self.temporary / "notes"),
            "RUNNER_TEMP": str(self.temporary),
            "GITHUB_STEP_SUMMARY": str(self.temporary / "summary"),
            "GITHUB_OUTPUT": str(self.temporary / "output"),
            "GITHUB_REPOSITORY": "owner/project",
            "PULL_REQUEST": "12",
        }
        inputs = {"python": sys.executable, "scenario": "tiny.toml", "budget": "0"}

        call, comment = self.gate(1, loader="mylib:load", base=base, token="writes", **inputs)
        self.assertIn("POST repos/owner/project/issues/12/comments", call)
        self.assertRegex(comment, r"(?s)^<!-- ztbench \d+ -->\n### Regressed.*memory grew")
        self.assertEqual((self.temporary / "summary").read_text(), comment)
        self.assertIn("status=1\n", (self.temporary / "output").read_text())

        self.put("mylib.py", "import no_such_package")
        call, comment = self.gate(2)
        self.assertIn("PATCH repos/owner/project/issues/comments/7", call)
        self.assertRegex(comment, r"(?s)could not compare.*\n +import no_such_package")

        # With no budget there is no verdict, which passes. So does a token that may not comment.
        self.call("git", "checkout", base, "mylib.py")
        self.gate(0, token="reads")
        self.assertIn("::warning::The verdict is only in the job's summary", self.said)
