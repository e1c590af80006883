"""Each peer in a virtual environment of its own, since their requirements conflict."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ENVIRONMENTS = HERE.parents[1] / ".peer-envs"
PYTHON = "python3.11"  # the peers' requirements are pinned for it
SCRIPTS = {
    "spu": "spu_cheetah.py",
    "smartnoise": "smartnoise_sql.py",
    "heu": "heu_paillier.py",
    "lifelines": "lifelines_survival.py",
    "diffprivlib": "diffprivlib_models.py",
}


class Peer:
    def __init__(self, name, environments):
        self._name, self._folder = name, environments.resolve() / name
        self._python = self._folder / "bin" / "python"

    def install(self):
        """Make the environment, unless it was completed from the same requirements."""
        wanted, installed = HERE / "requirements" / f"{self._name}.txt", self._folder / "pins.txt"
        if not installed.exists() or installed.read_text() != wanted.read_text():
            print(f"Installing {self._name} in {self._folder}", flush=True)
            self._output(PYTHON, "-m", "venv", self._folder)
            self._output(self._python, "-m", "pip", "install", "--quiet", "--requirement", wanted)
            installed.write_text(wanted.read_text())
        return self

    def measure(self, *arguments):
        """Its script prints a line of JSON for each measurement."""
        output = self._output(self._python, HERE / SCRIPTS[self._name], *arguments)
        return [json.loads(line) for line in output.splitlines() if line.startswith("{")]

    def _output(self, *command):
        command = list(map(str, command))
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{done.stderr}`{' '.join(command)}` exited with {done.returncode}.")
        return done.stdout
