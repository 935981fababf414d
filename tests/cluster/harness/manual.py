"""Follows a page of the manual as its reader would, and compares what happens with what the page shows.

| In the page                                  | What is done                                             |
|----------------------------------------------|----------------------------------------------------------|
| A block after the words as `NAME`:           | It is saved as that file.                                |
| An `sh` block                                | It runs in the page's one shell, and must succeed.       |
| A `text` block right after that              | These lines were printed, in order. `…` is any text.     |
| An `sql` block                               | It runs in the page's one DuckDB.                        |
| A table right after that                     | These are the last query's columns and rows.             |
| A block after `<!-- not run: the reason -->` | Nothing                                                  |
"""

import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from duckdb import DuckDBPyConnection

from harness import reader
from harness.locations import REPOSITORY, binary
from harness.process import environment
from harness.waiting import PATIENCE, eventually

_PART = re.compile(
    r"^##+ (?P<heading>[^\n]*)$"
    r"|^(?P<lead>[^\n]*)\n+```(?P<language>\w+)\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<printed>.*?)^```\n|\n(?P<table>(?:\|[^\n]*\n)+))?",
    re.MULTILINE | re.DOTALL,
)
_FILE_NAME = re.compile(r"as `(\S+)`:$")


@dataclass(frozen=True)
class Step:
    section: str
    # The line before its block.
    lead: str
    language: str
    code: str
    # What the page shows as its result.
    shown: str


def _steps(text: str) -> Iterator[Step]:
    section = ""
    # An empty line after each heading gives a block that comes first in its section a lead of its own.
    for part in _PART.finditer(re.sub(r"^(##+ .*)$", r"\1\n\n", text, flags=re.MULTILINE)):
        if part["heading"]:
            section = part["heading"]
        elif not part["lead"].startswith("<!-- not run: "):
            yield Step(section, part["lead"], part["language"], part["code"], part["printed"] or part["table"] or "")


class Shell:
    """One bash, so that variables and background jobs last from one block to the next."""

    def __init__(self, directory: Path, env: Mapping[str, str]) -> None:
        self._scratch = directory / ".shell"
        self._scratch.mkdir(parents=True)
        (self._scratch / "stoplog").symlink_to(binary())
        self._bash = subprocess.Popen(
            ["bash", "--norc", "-euo", "pipefail"],
            cwd=directory,
            env=environment({**env, "PATH": f"{self._scratch}:{os.environ['PATH']}"}),
            stdin=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, script: str) -> str:
        """Returns all that it printed."""
        source, output, done = (self._scratch / name for name in ("script", "output", "done"))
        source.write_text(script)
        # A background job may still write to the last one.
        output.unlink(missing_ok=True)
        done.unlink(missing_ok=True)
        print(f"source '{source}' < /dev/null &> '{output}'; touch '{done}'", file=self._bash.stdin, flush=True)
        eventually(lambda: done.exists() or self._bash.poll() is not None, script, 2 * PATIENCE)
        assert done.exists(), f"this failed:\n{script}\n{output.read_text()}"
        return output.read_text()

    def close(self) -> None:
        """Ends the shell and the jobs that it started."""
        with suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.communicate()


class Page:
    def __init__(self, path: str, directory: Path, stand_ins: Mapping[str, str], env: Mapping[str, str]) -> None:
        """`stand_ins` maps the addresses that the page names to the test's own."""
        text = (REPOSITORY / path).read_text()
        any_address = "|".join(map(re.escape, stand_ins))
        text = re.sub(any_address, lambda old: stand_ins[old[0]], text)
        self._steps = list(_steps(text))
        assert self._steps, f"{path} has nothing to run"
        self.directory = directory
        self._shell = Shell(directory, env)

    @cached_property
    def _database(self) -> DuckDBPyConnection:
        return reader.connect(iceberg=True)

    def follow(self, up_to: str | None = None) -> None:
        """Goes on to the end, or stops before the section with that heading."""
        count = len(self._steps) if up_to is None else [step.section for step in self._steps].index(up_to)
        for _ in range(count):
            self._take(self._steps.pop(0))

    def _take(self, step: Step) -> None:
        if file := _FILE_NAME.search(step.lead):
            (self.directory / file[1]).write_text(step.code)
        elif step.language == "sh":
            _assert_printed(step.shown, self._shell.run(step.code))
        elif step.language == "sql":
            self._query(step)
        else:
            raise AssertionError(f"the page does not say what to do with this block:\n{step.code}")

    def _query(self, step: Step) -> None:
        result = self._database.execute(step.code)
        found = [[column[0] for column in result.description]]
        found += [["NULL" if value is None else str(value) for value in row] for row in result.fetchall()]
        lines = [line for line in step.shown.splitlines() if not line.startswith("|---")]
        shown = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
        assert found == shown, f"{step.code}gave {found}, and the page shows {shown}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._shell.close()
        assert failure or not self._steps, f"the test stopped before {self._steps[0]}"


def _single_spaced(line: str) -> str:
    return " ".join(line.split())


def _assert_printed(shown: str, printed: str) -> None:
    # An iterator, so that the search for each line goes on from the match of the one before.
    unread = map(_single_spaced, printed.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        literals = _single_spaced(line).split("…")
        pattern = re.compile(".*".join(map(re.escape, literals)))
        assert any(map(pattern.fullmatch, unread)), f"the page shows\n{line}\nand the commands printed\n{printed}"
