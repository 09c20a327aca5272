#!/usr/bin/env python3
"""Check the README and the manual: follow their links, and run their commands that need no GPU.

    docs.py target/debug [PAGE...]

A page's commands run in their order, in a new folder. It has the corpus under `tests`, and for the pages that speak of
"K.ttir" and "IN", a matmul of the corpus and its arguments.

| In a page                                  | What happens                                                        |
| "Save ... as `NAME`:" and then a block     | The block becomes that file                                         |
| An `sh` block                              | Each `warploom`, `warploom-opt` or `python -c` command must succeed |
| A `console` block                          | Each `$` command must print what follows it, where `...` is any     |
|                                            | text. It must fail if that has "error:", and else succeed           |
| A command with the comment "# needs ..."   | It is skipped                                                       |

The Triton guide needs the Python package, so it runs only when named, as python/tests/test_guide.py does. The Rust
guide is a doctest. Needs numpy, ml_dtypes and safetensors.
"""

import argparse
import doctest
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TRITON_GUIDE = ROOT / "docs/guide-triton.md"
BLOCK = re.compile(r"(?:Save [^`]* as\s`(?P<file>[^`]+)`:\n\n)?^```(?P<language>\S*)\n(?P<body>.*?)^```$", re.M | re.S)
RUNS_IN_SH = r"(warploom|warploom-opt|python -c) "
STAND_IN = "matmul_f16_nn"


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """The names that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or anchor and anchor not in anchors(target):
            yield f"the link to {link} leads nowhere"


def commands(block):
    """Each command to run, with the output that the page shows for it, or None."""
    if block["language"] == "sh":
        return [(line, None) for line in block["body"].splitlines() if re.match(RUNS_IN_SH, line)]
    if block["language"] == "console":
        return [part.split("\n", 1) for part in re.split(r"^\$ ", block["body"], flags=re.M)[1:]]
    return []


def write_stand_ins(folder):
    sys.path.insert(0, str(ROOT / "tests/corpus"))
    import numpy as np

    from cases import CASES
    from check import runtime_args, save

    shutil.copy(ROOT / f"tests/corpus/ttir/{STAND_IN}.ttir", folder / "K.ttir")
    save(folder / "IN", list(runtime_args(CASES[STAND_IN](np.random.default_rng(0))).values()))


def failed_commands(page, folder):
    shutil.copytree(ROOT / "tests/corpus/ttir", folder / "tests/corpus/ttir")
    if "K.ttir" in page.read_text():
        write_stand_ins(folder)
    for block in BLOCK.finditer(page.read_text()):
        if block["file"]:
            (folder / block["file"]).write_text(block["body"])
        for command, shown in commands(block):
            if "# needs " in command:
                continue
            done = subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=folder, text=True, timeout=60,
                                  stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            status = 1 if "error:" in (shown or "") else 0
            is_as_shown = shown is None or doctest.OutputChecker().check_output(shown, done.stdout, doctest.ELLIPSIS)
            if done.returncode != status or not is_as_shown:
                yield f"`{command}` ended with status {done.returncode}, and printed:\n{done.stdout[:4000]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bin", type=Path, help="the folder with warploom and warploom-opt")
    parser.add_argument("pages", type=Path, nargs="*", help="the pages to check (default: all)")
    options = parser.parse_args()
    folders = [str(options.bin.resolve()), os.path.dirname(sys.executable), os.environ["PATH"]]
    os.environ["PATH"] = os.pathsep.join(folders)
    os.environ["PYTHONWARNINGS"] = "ignore"  # Triton warns of changes in its next release

    pages = options.pages or sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    failures = 0
    for page in pages:
        problems = list(broken_links(page))
        if options.pages or page != TRITON_GUIDE:
            with tempfile.TemporaryDirectory() as folder:
                problems += failed_commands(page, Path(folder))
        for problem in problems:
            print(f"FAIL {page}: {problem}")
        failures += len(problems)
    print(f"{len(pages)} pages, {failures} failures")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
