"""The whole API for asyncio. Each call is the ordinary one, run on a worker thread."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import os
import types
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from contextlib import ExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar

import hardwon
from hardwon.aio.threads import Pace, Threads

if TYPE_CHECKING:
    from hardwon.memory import Memory

__all__ = ["AsyncMemory", "Handle", "open", "wrap"]

T = TypeVar("T")

_MOST_THREADS = 32
_FUNCTIONS = (types.FunctionType, types.MethodType, functools.partial)


class _Transaction:
    """An open block. It holds a lock that belongs to one thread, so its calls all run there."""

    def __init__(self, thread: Threads, outer: _Transaction | None) -> None:
        self.thread = thread
        self.outer = outer
        self.is_open = True
        # Keeps the calls of sibling tasks out of a nested block, which may be rolled back.
        self.turn = asyncio.Lock()


_transactions: contextvars.ContextVar[dict[object, _Transaction]] = contextvars.ContextVar(
    "hardwon_transactions",
    default={},  # noqa: B039 (replaced, never changed)
)


@functools.cache
def _pool(_process_id: int) -> Threads:
    """A forked child has none of its parent's threads, so each process has its own."""
    return Threads(_MOST_THREADS)


async def _take_turn(owner: object) -> _Transaction | None:
    """The innermost block that the task is in. One that the task has outlived does not count."""
    transaction = _transactions.get().get(owner)
    while transaction:
        await transaction.turn.acquire()
        if transaction.is_open:
            break
        transaction.turn.release()
        transaction = transaction.outer
    return transaction


async def offload(
    owner: object, work: Callable[[], T], *, finish: bool = False, pace: Pace | None = None
) -> T:
    """Run `work` on a thread: that of the task's transaction on `owner`, if it is in one.

    With `finish`, a cancelled caller waits for the work to end before it goes on. Calls of one kind
    share a `pace`.
    """
    if pace and pace.quick:
        await asyncio.sleep(0)  # The result may be ready at once, and other tasks need their turn.
    transaction = await _take_turn(owner) if owner in _transactions.get() else None
    if transaction is None:
        return await _pool(os.getpid()).run(work, finish, pace)
    try:
        return await transaction.thread.run(work, finish, pace)
    finally:
        transaction.turn.release()


class Handle:
    """Stands for an object. Await a call to make it, or an attribute to read it."""

    _owner: Any
    _pace: Pace
    _path: tuple[str, ...]
    _root: Any

    def __init__(self, owner: object, root: object, path: tuple[str, ...] = ()) -> None:
        vars(self).update(_owner=owner, _root=root, _path=path, _pace=Pace())

    def __repr__(self) -> str:
        return f"<awaitable {'.'.join([repr(self._root), *self._path])}>"

    def __getattr__(self, name: str) -> Handle:
        if name.startswith("_"):
            raise AttributeError(name)
        # Looked up later, on the thread: the first use of a part imports it.
        handle = vars(self)[name] = Handle(self._owner, self._root, (*self._path, name))
        return handle

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._target(), name, value)

    def __call__(self, *args: Any, **options: Any) -> Call:
        return Call(self._owner, self._invoke(args, options))

    def __await__(self) -> Generator[Any, None, Any]:
        return _result(self._owner, self._target).__await__()

    async def __aiter__(self) -> AsyncIterator[Any]:
        for item in await offload(self._owner, lambda: list(self._target())):
            yield item

    async def __aenter__(self) -> Any:
        return await _enter(self._owner, self)

    async def __aexit__(self, *failure: Any) -> None:
        await _exit(self._owner, self, failure)

    def _target(self) -> Any:
        return functools.reduce(getattr, self._path, self._root)

    async def _invoke(self, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        loop = asyncio.get_running_loop()

        def work() -> Any:
            if not any(map(callable, (*args, *options.values()))):
                return self._target()(*args, **options)
            named = {name: _plain(value, loop) for name, value in options.items()}
            return self._target()(*[_plain(value, loop) for value in args], **named)

        return await _result(self._owner, work, self._pace)


class Call(Coroutine[Any, Any, Any]):
    """A coroutine. Where its result is a context manager, `async with` takes it directly."""

    __slots__ = ("_coroutine", "_manager", "_owner")

    def __init__(self, owner: object, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._owner = owner
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, Any]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *failure: Any) -> Any:
        return self._coroutine.throw(*failure)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> Any:
        self._manager = await self._coroutine
        return await _enter(self._owner, self._manager)

    async def __aexit__(self, *failure: Any) -> None:
        await _exit(self._owner, self._manager, failure)


class AsyncMemory(Handle):
    """An open store, with all that `hardwon.Memory` has."""

    def __init__(self, memory: Memory) -> None:
        super().__init__(memory, memory)

    async def __aenter__(self) -> Self:
        return self

    @property
    def sync(self) -> Memory:
        """The ordinary store beneath."""
        memory: Memory = self._root
        return memory

    async def call(self, function: Callable[..., T], *args: Any) -> T:
        """Run any function on a thread. Handles among `args` arrive as the ordinary objects."""
        loop = asyncio.get_running_loop()
        return await offload(self._root, lambda: function(*[_plain(arg, loop) for arg in args]))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """All or nothing, for this task and those that it starts. Other tasks' calls wait."""
        memory, block = self.sync, ExitStack()
        outer = await _take_turn(memory)
        thread = outer.thread if outer else Threads(1)
        transaction = _Transaction(thread, outer)
        token = _transactions.set({**_transactions.get(), memory: transaction})
        failure: tuple[Any, Any, Any] = (None, None, None)

        async def end() -> None:
            try:
                async with transaction.turn:
                    transaction.is_open = False
                    await thread.run(lambda: block.__exit__(*failure), finish=True)
            finally:
                if outer:
                    outer.turn.release()
                else:
                    thread.stop()

        try:
            await thread.run(lambda: block.enter_context(memory.transaction()))
            yield
        except BaseException as error:
            failure = (type(error), error, error.__traceback__)
            raise
        finally:
            _transactions.reset(token)
            # However often the task is cancelled, the store's lock must be given back.
            await asyncio.shield(end())


def open(*args: Any, **options: Any) -> Call:
    """As `hardwon.open`. Use it with `async with`, or await it and later `await mem.close()`."""

    async def opened() -> AsyncMemory:
        return AsyncMemory(await offload(None, lambda: hardwon.open(*args, **options)))

    return Call(None, opened())


def wrap(target: Any) -> Any:
    """An awaitable handle on a store that is already open, or on a `hardwon.Index`."""
    return AsyncMemory(target) if isinstance(target, hardwon.Memory) else Handle(target, target)


async def _result(owner: object, work: Callable[[], Any], pace: Pace | None = None) -> Any:
    return _handed_back(owner, await offload(owner, work, pace=pace))


async def _enter(owner: object, manager: Any) -> Any:
    if isinstance(manager, AsyncMemory):
        return manager
    return await _result(owner, lambda: _unwrapped(manager).__enter__())


async def _exit(owner: object, manager: Any, failure: tuple[Any, ...]) -> None:
    await offload(owner, lambda: _unwrapped(manager).__exit__(*failure), finish=True)


def _unwrapped(value: Any) -> Any:
    return value._target() if isinstance(value, Handle) else value


def _plain(argument: Any, loop: asyncio.AbstractEventLoop) -> Any:
    """What the ordinary API takes. A coroutine that a callback gives runs back on the loop."""
    if not callable(argument) or isinstance(argument, Handle):
        return _unwrapped(argument)
    # Other objects, such as embedders, are more than their call, and go as they are.
    if not (isinstance(argument, _FUNCTIONS) or inspect.iscoroutinefunction(argument.__call__)):
        return argument

    @functools.wraps(argument)
    def callback(*args: Any, **options: Any) -> Any:
        result = argument(*args, **options)
        if not inspect.isawaitable(result):
            return result
        with _pool(os.getpid()).one_more():
            return asyncio.run_coroutine_threadsafe(_awaited(result), loop).result()

    return callback


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _handed_back(owner: object, result: Any) -> Any:
    kind: type = type(result)
    return Handle(owner, result) if _reaches_the_store(kind) else result


@functools.lru_cache(256)
def _reaches_the_store(kind: type) -> bool:
    """False for plain data, and for a run: its steps stay in memory until its block ends."""
    markers = ("__struct_fields__", "__dataclass_fields__", "_fields", "__aenter__")
    is_ours = kind.__module__.startswith("hardwon.") and not issubclass(kind, str)
    return is_ours and not any(hasattr(kind, marker) for marker in markers)
