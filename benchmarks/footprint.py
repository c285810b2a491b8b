"""How much code one decision enters, and how much there is: python -m benchmarks.footprint"""

import sys
from dataclasses import fields
from pathlib import Path

import h2n
from benchmarks.synthetic import contexts_for, trained_bandit
from h2n.schema.tuning import Tuning

PACKAGE = Path(h2n.__file__).parent


def entered(call):
    """The named functions of the library that `call` runs, as (file, name)."""
    functions = set()

    def note(frame, event, _):
        code = frame.f_code
        if event == "call" and Path(code.co_filename).is_relative_to(PACKAGE) and not code.co_name.startswith("<"):
            functions.add((str(Path(code.co_filename).relative_to(PACKAGE)), code.co_qualname))

    sys.setprofile(note)
    try:
        call()
    finally:
        sys.setprofile(None)
    return functions


def main():
    bandit = trained_bandit(10_000, rounds=200)
    # The median leaves out the calls that publish a model, fill a cache or make a uniform draw.
    calls = [entered(lambda asked=asked: bandit.recommend(**asked)) for asked in contexts_for("vector", 31)]
    functions = sorted(calls, key=len)[len(calls) // 2]
    files = sorted({file for file, _ in functions})
    core = [path for path in PACKAGE.rglob("*.py") if "evaluation" not in path.relative_to(PACKAGE).parts]
    print(f"A decision at 10,000 items enters {len(functions)} functions in {len(files)} files: {', '.join(files)}")
    print(f"The core has {sum(len(path.read_text().splitlines()) for path in core):,} lines in {len(core)} files")
    print(f"There are {len(fields(Tuning))} advanced settings")


if __name__ == "__main__":
    main()
