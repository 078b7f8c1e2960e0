"""Run a command in this checkout's own virtual environment, setting that up first if need be.

python3 run.py tdlab compare cliff sarsa q-learning
python3 run.py pytest
"""

import shutil
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent
FOLDER = ROOT / ".venv"
SCRIPTS = FOLDER / ("Scripts" if sys.platform == "win32" else "bin")


def main(command, *arguments):
    # The product alone installs much faster than the product with its development tools.
    extras = "" if command == "tdlab" else "[dev]"
    stamp, wanted = FOLDER / f"installed{extras}", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing tdlab{extras} into {FOLDER}", file=sys.stderr)
        # Debian's Python comes without ensurepip. Its own pip can still install into the environment.
        has_ensurepip = find_spec("ensurepip") is not None
        if not has_ensurepip and not find_spec("pip"):
            return "This Python has no pip. On Debian or Ubuntu: sudo apt install python3-venv"
        venv.create(FOLDER, with_pip=has_ensurepip, symlinks=sys.platform != "win32")
        python = shutil.which("python", path=SCRIPTS)
        pip = [python, "-m", "pip"] if has_ensurepip else [sys.executable, "-m", "pip", "--python", python]
        subprocess.run([*pip, "install", "--quiet", "--editable", f".{extras}"], cwd=ROOT, check=True)
        stamp.write_bytes(wanted)
    return subprocess.call([shutil.which(command, path=SCRIPTS) or command, *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
