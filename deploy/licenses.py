"""Checks that every crate in the build may be used under an allowed licence, and can write their notices."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

ALLOWED = {
    "0BSD",
    "Apache-2.0",
    "Apache-2.0 WITH LLVM-exception",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "CC0-1.0",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "MIT-0",
    "Unicode-3.0",
    "Unlicense",
    "Zlib",
}

# Its copyleft covers only changes to these crates' own files, and they are used unchanged.
EXCEPTIONS = {"imbl": "MPL-2.0+", "imbl-sized-chunks": "MPL-2.0+"}

NOTICE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


def is_allowed(expression: str) -> bool:
    """Evaluates an SPDX expression, innermost brackets first. Old crates write OR as a slash."""

    def holds(flat: str) -> bool:
        choices = re.split(r" OR |/", flat)
        return any(all(term.strip() in {*ALLOWED, "yes"} for term in choice.split(" AND ")) for choice in choices)

    brackets = 1
    while brackets:
        expression, brackets = re.subn(r"\(([^()]*)\)", lambda found: "yes" if holds(found[1]) else "no", expression)
    return holds(expression)


def crates() -> list[dict[str, Any]]:
    """Those from outside the workspace that this platform builds, for tests too."""
    manifest = Path(__file__).parents[1] / "Cargo.toml"
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    options = ["--locked", "--format-version=1", f"--filter-platform={host}", f"--manifest-path={manifest}"]
    metadata = json.loads(subprocess.check_output(["cargo", "metadata", *options]))
    return [package for package in metadata["packages"] if package["source"]]


def notice(crate: dict[str, Any]) -> str:
    """Looks one directory down as well, for the C libraries that `-sys` crates bundle."""
    directory = Path(crate["manifest_path"]).parent
    paths = sorted([*directory.glob("*"), *directory.glob("*/*")])
    texts = [path.read_text(errors="replace") for path in paths if NOTICE.match(path.name) and path.is_file()]
    title = f"==== {crate['name']} {crate['version']}: {crate['license']}; source: {crate['repository']}"
    return "\n\n".join([title, *texts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notices", type=Path, metavar="FILE", help="write every crate's licence texts here")
    notices, found = parser.parse_args().notices, crates()
    ordinary = [crate for crate in found if (crate["name"], crate["license"]) not in EXCEPTIONS.items()]
    refused = [crate for crate in ordinary if not is_allowed(crate["license"] or "")]
    for crate in refused:
        print(f"error: {crate['name']} {crate['version']} has the licence {crate['license']}", file=sys.stderr)
    if refused:
        sys.exit("help: replace the crate, or read the licence and add it to deploy/licenses.py")
    if notices:
        notices.write_text("\n\n".join(map(notice, found)))
    print(f"{len(found)} crates, all under allowed licences")


if __name__ == "__main__":
    main()
