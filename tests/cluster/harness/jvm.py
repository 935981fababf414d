"""What the servers that run on Java have in common."""

from collections.abc import Mapping
from pathlib import Path

# For a quick start and little memory, rather than for speed.
LIGHT_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true"]


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    """The file appears whole, since a JVM may be waiting for it."""
    draft = path.with_suffix(".draft")
    draft.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    return draft.rename(path)
