"""Makes a virtual environment that sees this interpreter's packages, and installs into itself.

`python new_environment.py FOLDER` prints the folder that its packages go to.
"""

import importlib.util
import site
import sys
import sysconfig
import venv
from pathlib import Path

folder = Path(sys.argv[1])
has_pip = importlib.util.find_spec("pip") is not None
venv.create(folder, symlinks=True, with_pip=not has_pip)
if has_pip:
    # Installing pip takes seconds, and the one on the path would install into the user's Python.
    for name in "pip", "pip3":
        (folder / "bin" / name).write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
        (folder / "bin" / name).chmod(0o755)

packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
ours = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
lines = [f"import site; site.addsitedir({path!a})\n" for path in ours]
# These files are read in the order of their names, and what is installed here has to come first.
(packages / "zzz_inherited.pth").write_text("".join(lines))
print(packages)
