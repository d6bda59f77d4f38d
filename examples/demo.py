"""Stores what worked, recalls it by meaning in a new process, and learns from outcomes."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import hardwon

# Category, task, what works, tempting advice that does not, and the task as others would put it.
LESSONS = [
    (
        "auth",
        "Store passwords for user authentication",
        "Hash them with Argon2id and a salt for each user",
        "Encrypt them with a key kept in the config file",
        ["secure user login", "keep account passwords safe", "how to save login credentials"],
    ),
    (
        "testing",
        "Fix a test that fails intermittently",
        "Wait for the condition itself, and freeze the clock",
        "Add a longer sleep before the assertion",
        ["a flaky test in CI", "the test passes only sometimes", "random failures in our tests"],
    ),
    (
        "database",
        "Speed up a slow SQL query",
        "Read the query plan, then index the filtered columns",
        "Raise the connection pool size",
        ["the database lookup takes ages", "SELECT is too slow", "make this query faster"],
    ),
    (
        "database",
        "Add a column to a large table without downtime",
        "Add it as nullable, backfill in batches, then add the constraint",
        "Run one UPDATE over the whole table at night",
        ["online schema migration of a huge table", "alter a big table while it is live"],
    ),
    (
        "api",
        "Handle rate limit errors from an API",
        "Back off exponentially with jitter, and honour Retry-After",
        "Retry at once in a loop",
        ["the API keeps answering 429", "our API requests get throttled", "too many requests"],
    ),
    (
        "api",
        "Prevent double charges when a payment is retried",
        "Send an idempotency key and store the first response",
        "Disable the pay button after one click",
        ["customers get billed twice", "duplicate payments after a timeout"],
    ),
    (
        "performance",
        "Find a memory leak in a long-running service",
        "Compare two heap snapshots taken under load",
        "Restart the service every night",
        ["RAM usage keeps growing", "the worker runs out of memory after a day"],
    ),
    (
        "builds",
        "Shrink a large Docker image",
        "Use a multi-stage build on a slim base",
        "Delete the build files in a later layer",
        ["our container image is huge", "reduce the size of the Docker build"],
    ),
    (
        "concurrency",
        "Resolve a deadlock between two threads",
        "Take the locks in one fixed order everywhere",
        "Add more worker threads",
        ["threads hang waiting on each other", "the program freezes on a mutex"],
    ),
    (
        "security",
        "Stop SQL injection in a search form",
        "Bind every value as a query parameter",
        "Strip quote characters from the input",
        ["user input ends up inside our SQL", "protect queries from malicious input"],
    ),
]
ROUNDS = 5


def fill(path: Path) -> None:
    with hardwon.open(path) as mem:
        for category, task, works, _, _ in LESSONS:
            mem.bank.add(task, works, category)
        print(f"Stored {len(mem.bank)} patterns, on the {hardwon.engine()} engine.", flush=True)


def recall_by_meaning(mem: hardwon.Memory) -> None:
    print("\nA new process recalls them in other words:")
    for question in [*(asked[0] for *_, asked in LESSONS[:5]), "a recipe for mushroom risotto"]:
        matches = mem.bank.recall(question, k=1).matches
        print(f"  {question:42} {matches[0].pattern.strategy if matches else '(nothing)'}")


def learn_from_feedback(mem: hardwon.Memory) -> None:
    print("\nNow bad advice gets in, worded to match better. The agent follows the top match,")
    print("and reports only whether it worked:")
    for category, _, _, tempting, asked in LESSONS:
        mem.bank.add(asked[0], tempting, category)
    tasks = [(question, works) for _, _, works, _, asked in LESSONS for question in asked]
    for number in range(1, ROUNDS + 1):
        random.Random(number).shuffle(tasks)
        solved = 0
        for question, works in tasks:
            recall = mem.bank.recall(question)
            success = any(match.pattern.strategy == works for match in recall.matches[:1])
            mem.bank.feedback(recall.id, success)
            solved += success
        print(f"  round {number}: {solved / len(tasks):4.0%} {'#' * solved}")
    recall = mem.bank.recall("a flaky test in CI", k=1)
    print(f"\nWhy the winner for {recall.task!r} wins:\n  {recall.matches[0].explain()}")


def main() -> None:
    if len(sys.argv) > 1:
        with hardwon.open(sys.argv[1], create=False) as mem:
            recall_by_meaning(mem)
            learn_from_feedback(mem)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "demo.db")
        fill(path)
        subprocess.run([sys.executable, __file__, path], check=True)


if __name__ == "__main__":
    main()
