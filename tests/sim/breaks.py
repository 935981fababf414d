"""Breaks a scratch copy of the product in each way of breaks.toml, and requires the simulation to notice.

The arguments are the command that runs cargo. All the breaks go into one build, and SIM_BREAK picks one per run.
"""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).absolute().parents[2]
SEEDS = os.environ.get("SEEDS") or "0..500"

Breaks = dict[str, dict[str, str]]


def copy_broken(breaks: Breaks, scratch: Path) -> None:
    """Writes only the files that differ, so that cargo rebuilds only those."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if not (ROOT / name).is_file():
            continue
        content, copy = (ROOT / name).read_bytes(), scratch / name
        for title, change in breaks.items():
            if change["file"] == name:
                switch = f'std::env::var("SIM_BREAK").is_ok_and(|name| name == "{title}")'
                content = content.replace(change["old"].encode(), change["new"].replace("BROKEN", switch).encode())
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)


def build(cargo: list[str], scratch: Path, target: Path) -> str:
    """Other profile settings keep the broken crates apart from the real ones, while the dependencies are shared."""
    command = [*cargo, "test", "--manifest-path", str(scratch / "Cargo.toml"), "--target-dir", str(target)]
    command += ["--workspace", "--test", "sim", "--no-run"]
    command += ["--config", "profile.dev.opt-level=1", "--config", "profile.dev.debug=false"]
    output = subprocess.check_output([*command, "--message-format", "json-render-diagnostics"], text=True)
    built = [json.loads(line) for line in output.splitlines()]
    return str(next(item["executable"] for item in built if item.get("target", {}).get("name") == "sim"))


def first_failure(program: str, title: str, seeds: str) -> re.Match[str] | None:
    settings = {"SIM_BREAK": title, "SEED": "", "SEEDS": seeds, "UNTIL_FAILURE": "1"}
    run = subprocess.run([program], env={**os.environ, **settings}, stdout=subprocess.PIPE, text=True, check=False)
    return re.search(r"^seed (\d+) FAILED .*", run.stdout, re.MULTILINE)


def is_caught(program: str, title: str) -> bool:
    failure = first_failure(program, title, SEEDS)
    if failure is None:
        print(f"{title}: NOT CAUGHT in the seeds {SEEDS}", flush=True)
        return False
    print(f"{title}: {failure[0][:200]}", flush=True)
    if first_failure(program, "", f"{failure[1]}..{int(failure[1]) + 1}"):
        print(f"{title}: that seed fails without the break too", flush=True)
        return False
    return True


def main() -> int:
    breaks: Breaks = tomllib.loads((ROOT / "tests/sim/breaks.toml").read_text())
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    copy_broken(breaks, target / "sim-breaks")
    program = build(sys.argv[1:], target / "sim-breaks", target)
    caught = sum(is_caught(program, title) for title in breaks)
    print(f"{caught} of {len(breaks)} breaks were caught")
    return 0 if caught == len(breaks) else 1


if __name__ == "__main__":
    sys.exit(main())
