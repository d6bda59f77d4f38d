"""Times the operations on a store of random records with text, metadata and vectors."""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from multiprocessing.synchronize import Event
from pathlib import Path

import numpy as np

import hardwon


def timed(label: str, work: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{label:<24} {wall:8.3f} s  {cpu:8.3f} CPU s  {peak:6.0f} MB peak so far", flush=True)


def write_inputs(folder: Path, count: int, ndim: int) -> None:
    rng = np.random.default_rng(0)
    # Embeddings lie near a space of few dimensions; pure noise would time a different graph.
    spread = rng.standard_normal((24, ndim), np.float32)
    np.save(folder / "vectors.npy", rng.standard_normal((count, 24), np.float32) @ spread)
    with (folder / "notes.jsonl").open("w") as lines:
        for row, words in enumerate(rng.zipf(1.3, (count, 15)).tolist()):
            text = " ".join(f"w{word % 30_000}" for word in words)
            print(json.dumps({"id": row, "text": text, "user": row % 100}), file=lines)


def write_meanwhile(path: str, stop: Event) -> None:
    waits = []
    with hardwon.open(path) as mem:
        while not stop.wait(0.02):
            started = time.perf_counter()
            mem.kv.set("beat", started)
            waits.append(time.perf_counter() - started)
    print(
        f"{len(waits)} writes meanwhile: median {np.median(waits):.4f} s, worst {max(waits):.3f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=50_000)
    parser.add_argument("--ndim", type=int, default=384)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, options.records, options.ndim)
        with hardwon.open(folder / "first.db") as mem:
            notes, vectors = folder / "notes.jsonl", folder / "vectors.npy"
            stop = multiprocessing.Event()
            writer = multiprocessing.Process(target=write_meanwhile, args=(mem.path, stop))
            writer.start()
            try:
                timed("import records", lambda: mem.import_file(notes, vectors=vectors))
            finally:
                stop.set()
                writer.join()
            mem.status()
            timed("status", mem.status)
            timed("doctor", mem.doctor)
            timed("backup", lambda: mem.backup(folder / "backup.db"))
            timed("export", lambda: mem.export(folder / "export.jsonl"))
            timed("compact", mem.compact)
            print(f"the store has {mem.status()['bytes']['database'] / 1e6:.0f} MB")
        with hardwon.open(folder / "second.db") as mem:
            timed("import the export", lambda: mem.import_file(folder / "export.jsonl"))


if __name__ == "__main__":
    main()
