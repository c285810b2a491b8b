"""Install the lowest version that pyproject.toml allows of each dependency, and run tests that reach them all.

torch is left as it is installed here, since another build of it is gigabytes. Arguments replace the list of tests.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from check_install import ROOT, lend_large_packages, run

EXTRAS = "als", "plot"
TESTS = (
    "tests/client",
    "tests/internals/evaluation/test_own_log_rivals.py",
    "tests/evaluation/test_simulate.py",
    "tests/files/test_formats.py",
    "tests/files/test_layouts.py",
    "tests/files/test_log.py",
    "tests/fuzz",
    "tests/internals/test_kernel.py",
    "tests/library/test_saving.py",
    "tests/service/test_access.py",
    "tests/service/test_bodies.py",
    "tests/service/test_commands.py",
    "tests/service/test_slow_clients.py",
)


def lowest_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = project["dependencies"] + [each for name in EXTRAS for each in project["optional-dependencies"][name]]
    bounds = (re.match(r"([\w-]+)(?:\[\w+\])?>=([\d.]+)", each).groups() for each in required)
    return [f"{name}=={version}" for name, version in bounds if name != "torch"]


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "lowest.txt").write_text("\n".join(lowest_versions()))
        run(sys.executable, "-m", "venv", "venv", folder=folder)
        lend_large_packages(folder / "venv")
        options = "--quiet", "--no-compile", "--only-binary=:all:", "--constraint", "lowest.txt"
        project = "--editable", f"{ROOT}[{','.join(EXTRAS)}]"
        run(
            folder / "venv/bin/pip",
            "install",
            *options,
            *project,
            "pytest",
            "pandas",
            "pyarrow",
            "openpyxl",
            folder=folder,
        )
        # Old releases warn of each other's deprecations.
        pytest = folder / "venv/bin/pytest", "-q", "-W", "ignore::DeprecationWarning"
        sys.exit(subprocess.run([*pytest, *(sys.argv[1:] or TESTS)], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
