"""What a job has done so far, written as it goes, so that a crash or a kill loses nothing."""

from pathlib import Path

import msgspec

from benches.timed.scene import Job


class Result(msgspec.Struct, tag=True, frozen=True):
    area: str
    operation: str
    interface: str
    job: Job
    reaches: str | None
    """The command, or the name of the tool."""
    engine: str
    rows: int
    incidental: bool
    """It only makes rows for other operations, and is shown only if it fails."""
    seconds: float | None = None
    """None, with no error, while it runs."""
    megabytes: float = 0.0
    error: str | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.area, self.operation, self.interface


class Stage(msgspec.Struct, tag=True, frozen=True):
    """The filling or the operations of one area."""

    name: str
    ended: bool = False
    error: str | None = None


class Journal:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "journal.jsonl"
        self.path.touch()
        self.entries = msgspec.json.Decoder(Result | Stage).decode_lines(self.path.read_bytes())

    def add(self, entry: Result | Stage) -> None:
        self.entries.append(entry)
        with self.path.open("ab") as file:
            file.write(msgspec.json.encode(entry) + b"\n")

    def results(self) -> dict[tuple[str, str, str], Result]:
        return {entry.key: entry for entry in self.entries if isinstance(entry, Result)}

    def stages(self) -> dict[str, Stage]:
        return {entry.name: entry for entry in self.entries if isinstance(entry, Stage)}

    def blame(self, reason: str) -> bool:
        """Fails whatever was going on, and says whether anything was."""
        for result in self.results().values():
            if result.seconds is None and not result.error:
                self.add(msgspec.structs.replace(result, error=reason))
                return True
        for stage in self.stages().values():
            if not stage.ended:
                self.add(Stage(stage.name, True, reason))
                return True
        return False
