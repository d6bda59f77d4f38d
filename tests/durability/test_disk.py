"""Full disks, failing disks, power cuts, and files that may not be written."""

import itertools
import os
import random
import signal
import time
from pathlib import Path

import apsw
import pytest

import hardwon
from hardwon import errors
from hardwon.db import Database
from hardwon.parts import Context
from tests.durability.rig import (
    Child,
    Hashed,
    contents,
    elsewhere,
    names,
    needs_linux,
    obey_file_modes,
    problems,
    random_vectors,
)

_numbers = itertools.count()


class Disk(apsw.VFS):
    """Tells `watch` of each operation before doing it."""

    def __init__(self):
        self.name = f"disk-{next(_numbers)}"
        self.watch = lambda operation, file, *arguments: None
        super().__init__(self.name, "")

    def xOpen(self, name, flags):
        return File(self, name, flags)

    def xDelete(self, name, syncdir):
        self.watch("delete", name)
        super().xDelete(name, syncdir)

    def open(self, path):
        db = Database(str(path), vfs=self.name)
        return hardwon.Memory(Context(db, time.time, random.Random(0), Hashed))


class File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        self.disk, self.name = disk, name.filename() if hasattr(name, "filename") else name
        super().__init__("", name, flags)

    def xRead(self, amount, offset):
        self.disk.watch("read", self.name)
        return super().xRead(amount, offset)

    def xWrite(self, data, offset):
        self.disk.watch("write", self.name, bytes(data), offset)
        super().xWrite(data, offset)

    def xTruncate(self, size):
        self.disk.watch("truncate", self.name, size)
        super().xTruncate(size)

    def xSync(self, flags):
        self.disk.watch("sync", self.name)
        super().xSync(flags)


def step(mem, number):
    with mem.transaction():
        mem.collection("notes").put(names(5, f"{number}."), names(5, f"text {number} " * 30))
        mem.kv.set("step", number)


def steps_in(mem):
    """How many the store holds, each of them whole."""
    count = mem.kv.get("step", default=0)
    expected = {id for number in range(1, count + 1) for id in names(5, f"{number}.")}
    assert {hit.id for hit in mem.collection("notes").search("text", 1000)} == expected
    assert not problems(mem)
    return count


def fail_at_each_point(path, failing, error, stride):
    with hardwon.open(path, Hashed()) as mem:
        step(mem, 1)
    start, disk, refusals = path.read_bytes(), Disk(), 0
    for point in itertools.count(0, stride):
        path.write_bytes(start)
        left, acknowledged = itertools.count(point, -1), 1
        struck = []

        def watch(operation, *_, left=left, struck=struck):
            if operation in failing and next(left) <= 0:
                struck.append(operation)
                raise error

        disk.watch = watch
        mem = None
        try:
            mem = disk.open(path)
            for number in (2, 3):
                step(mem, number)
                acknowledged = number
            mem.compact()
        except errors.StorageError as refusal:
            assert str(path) in str(refusal)
            refusals += 1
        disk.watch = lambda *_: None
        # The same handle works again once the disk does.
        with mem or disk.open(path) as mem:
            held = steps_in(mem)
            assert held - acknowledged in (0, 1)
            step(mem, held + 1)
        with hardwon.open(path, Hashed()) as mem:
            assert mem.kv.get("step") == held + 1
        if not struck:
            break
    assert refusals >= 2
    return refusals


FAULTS = [
    (["write"], apsw.FullError, 89),
    (["write", "truncate"], apsw.IOError, 97),
    (["sync"], apsw.IOError, 2),
    (["read"], apsw.IOError, 23),
]
# APSW also reports what a VFS raises as unraisable, where SQLite ignores the error.
quietly = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@quietly
@pytest.mark.parametrize(("failing", "error", "stride"), FAULTS)
def test_a_failing_disk_gives_a_clear_error_and_a_whole_store(engine, path, failing, error, stride):
    fail_at_each_point(path, failing, error, stride)


@quietly
@pytest.mark.stress
@pytest.mark.parametrize(("failing", "error", "stride"), FAULTS)
def test_a_disk_that_fails_at_many_more_points(path, failing, error, stride):
    print(failing, error.__name__, fail_at_each_point(path, failing, error, 1 + stride // 20))


@quietly
def test_going_on_after_a_failure_in_a_transaction_commits_no_half(engine, path):
    def full(operation, *_):
        if operation == "write":
            raise apsw.FullError

    disk = Disk()
    with disk.open(path) as mem:
        mem._context.db.rows("PRAGMA cache_size = 10")  # So that pages are written before the end.
        with pytest.raises(errors.StorageError, match="undid"), mem.transaction():
            mem.kv.set("first", 1)
            quiet, disk.watch = disk.watch, full
            with pytest.raises(errors.StorageError, match="full"):
                mem.kv.set("big", "x" * 10**6)
            disk.watch = quiet
            mem.kv.set("last", 1)
        assert mem.kv.list() == []


def losses_in_power_cuts(folder, synchronous, rounds):
    """Before each sync, keeps what was synced and a random half of what was not."""
    path, disk, rng = folder / "memory.db", Disk(), random.Random(0)
    hardwon.open(path).close()
    synced, pending = {str(path): path.read_bytes()}, {}
    cuts, acknowledged = [], 0

    def image(file, changes):
        data = bytearray(synced.get(file, b""))
        for change in changes:
            if len(change) == 1:
                del data[change[0] :]
            else:
                written, offset = change
                data += bytes(max(0, offset - len(data)))
                data[offset : offset + len(written)] = written
        return bytes(data)

    def cut():
        for share in (0, 0.5, 0.97):
            survivors = {
                f: [c for c in pending.get(f, ()) if rng.random() < share]
                for f in {*synced, *pending}
            }
            cuts.append((acknowledged, {f: image(f, kept) for f, kept in survivors.items()}))

    def watch(operation, file, *arguments):
        if file is None:
            return
        if operation == "sync":
            cut()
            synced[file] = image(file, pending.pop(file, ()))
        elif operation == "delete":
            synced.pop(file, None), pending.pop(file, None)
        elif operation != "read":
            pending.setdefault(file, []).append(arguments)

    disk.watch = watch
    with disk.open(path) as mem:
        if synchronous:
            mem._context.db.rows(f"PRAGMA synchronous = {synchronous}")
        for number in range(1, rounds + 1):
            step(mem, number)
            acknowledged = number
            if number % 3 == 2:
                mem.compact()
        cut()
    losses = 0
    for number, (promised, files) in enumerate(cuts):
        after = folder / str(number)
        after.mkdir()
        for file, data in files.items():
            (after / Path(file).name).write_bytes(data)
        with hardwon.open(after / path.name, Hashed()) as mem:
            losses += steps_in(mem) < promised
        (after / path.name).unlink()
    return losses, len(cuts)


def test_a_power_cut_loses_no_acknowledged_write(engine, tmp_path):
    losses, cuts = losses_in_power_cuts(tmp_path, None, 3)
    assert losses == 0 and cuts > 15


def test_the_power_cut_does_lose_writes_that_are_not_synced(tmp_path):
    assert losses_in_power_cuts(tmp_path, "NORMAL", 1)[0] > 0


@pytest.mark.stress
def test_many_power_cuts_lose_no_acknowledged_write(tmp_path):
    losses, cuts = losses_in_power_cuts(tmp_path, None, 24)
    print(cuts, "power cuts")
    assert losses == 0


@needs_linux
def test_a_real_limit_on_file_size_refuses_a_load_and_a_backup_whole(engine, path):
    def overflow():
        import resource

        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        with hardwon.open(path, Hashed()) as mem:
            step(mem, 1)
            resource.setrlimit(resource.RLIMIT_FSIZE, (4 * 2**20, -1))
            with pytest.raises(errors.StorageError):
                mem.collection("points").put(names(30_000), vectors=random_vectors(30_000, 64))
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, -1))
            for write in (mem.backup, mem.export):
                with pytest.raises(errors.StorageError):
                    write(path.with_name("copy"))

    elsewhere(overflow)
    with hardwon.open(path, Hashed()) as mem:
        assert steps_in(mem) == 1 and len(mem.collection("points")) == 0
    assert os.listdir(path.parent) == [path.name]


@needs_linux
@pytest.mark.parametrize("modes", [(0o400, 0o700), (0o600, 0o500), (0o400, 0o500)])
def test_a_read_only_file_or_folder_can_be_read_but_not_written(engine, path, modes):
    with hardwon.open(path, Hashed()) as mem:
        step(mem, 1)
        mem.collection("points").put(names(300), vectors=random_vectors(300))
    before = contents(path.parent)

    def use():
        obey_file_modes()
        with hardwon.open(path, Hashed()) as mem:
            assert steps_in(mem) == 1 and mem.status()["read_only"]
            assert mem.collection("points").search(random_vectors(1)[0])[0].id == "0"
            assert mem.query("text")
            for write in (lambda: step(mem, 2), lambda: mem.kv.set("a", 1), mem.compact):
                with pytest.raises(errors.ReadOnlyError, match="read-only"):
                    write()

    path.chmod(modes[0]), path.parent.chmod(modes[1])
    try:
        elsewhere(use)
    finally:
        path.parent.chmod(0o700)
    assert contents(path.parent) == before


@needs_linux
def test_no_store_is_made_in_a_read_only_folder(tmp_path):
    def create():
        obey_file_modes()
        with pytest.raises(errors.ReadOnlyError, match="cannot create"):
            hardwon.open(tmp_path / "locked" / "memory.db")

    (tmp_path / "locked").mkdir(0o500)
    elsewhere(create)


@needs_linux
@pytest.mark.parametrize("writer_stays", [False, True])
def test_a_read_only_handle_sees_what_the_owner_writes_later(engine, path, writer_stays):
    with hardwon.open(path, Hashed()) as mem:
        step(mem, 1)
    (ready, say_ready), (written, say_written) = os.pipe(), os.pipe()

    def reader():
        obey_file_modes()
        with hardwon.open(path, Hashed()) as mem:
            try:
                first = steps_in(mem)
            finally:
                os.write(say_ready, b".")
            os.read(written, 1)
            return first, steps_in(mem)

    path.chmod(0o400)
    child = Child(reader)
    os.read(ready, 1)
    path.chmod(0o600)
    with hardwon.open(path, Hashed()) as mem:
        step(mem, 2)
        if not writer_stays:
            mem.close()
        path.chmod(0o400)
        os.write(say_written, b".")
        assert child.result() == (1, 2)
