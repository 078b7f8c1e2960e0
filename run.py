"""Run a command in this checkout's own virtual environment, setting that up first if need be.

python3 run.py tdlab compare cliff sarsa q-learning
python3 run.py pytest
"""

import shutil
import subprocess
import sys
import venv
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
        venv.create(FOLDER, with_pip=True, symlinks=sys.platform != "win32")
        install = [SCRIPTS / "python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}"]
        subprocess.run(install, cwd=ROOT, check=True)
        stamp.write_bytes(wanted)
    return subprocess.call([shutil.which(command, path=SCRIPTS) or command, *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
