"""What a run has done and found."""

import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Report:
    faults: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)
    figures: dict[str, object] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def noting_failure(self, what: str) -> Iterator[None]:
        """A failure of the block fails the run. The run still goes on, since the other checks may explain it."""
        try:
            yield
        except Exception as failure:
            traceback.print_exc()
            self.problems.append(f"{what}: {failure!r}")

    def __str__(self) -> str:
        counted = {
            name: f"{counts.total()}: " + ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
            for name, counts in (("faults", self.faults), ("events", self.events))
        }
        lines = [f"{name}: {value}" for name, value in {**counted, **self.figures}.items()]
        verdicts = [f"FAILED: {problem}" for problem in self.problems] or ["PASSED"]
        return "\n".join(lines + verdicts)
