import pytest

import hardwon

ENVIRONMENT = {
    "database (postgres)": [
        'psycopg2.OperationalError: server at "db", port 5432 failed: Connection refused',
        "Error: connect ECONNREFUSED 127.0.0.1:5432",
        "org.postgresql.util.PSQLException: FATAL: the database system is starting up",
        "FAILED test_redis.py::test_x - psycopg.OperationalError: server closed the connection",
    ],
    "database (mysql)": [
        """pymysql.err.OperationalError: (2003, "Can't connect to MySQL server on 'db'")""",
        "dial tcp 127.0.0.1:3306: connect: connection refused",
    ],
    "database (mongodb)": ["pymongo.errors.ServerSelectionTimeoutError: db:1: timed out"],
    "cache (redis)": [
        "\x1b[31mE   redis.ConnectionError: Error 111 connecting to localhost:7001.\x1b[0m",
        "Could not connect to Redis at 127.0.0.1:1: Connection refused",
        "ConnectionRefusedError: [Errno 111]\nredis.exceptions.ConnectionError: Connection closed",
        "test\tRun tests\t2027-01-01T10:00:00.0Z     connect ECONNREFUSED ::1:6379",
    ],
    "broker (rabbitmq)": ["pika.exceptions.AMQPConnectionError"],
    "broker (kafka)": ["kafka.errors.NoBrokersAvailable: NoBrokersAvailable"],
    "service": [
        "ConnectionRefusedError: [Errno 111] Connection refused",
        "E   ConnectionRefusedError: [Errno 111]\n\ntests/test_mongo.py:12: ConnectionRefusedError",
        "E   ConnectionRefusedError: [Errno 111]\n\nclient.py:5432: ConnectionRefusedError",
    ],
    "webdriver": ["selenium.common.exceptions.SessionNotCreatedException: Message: session"],
    "webdriver (selenium)": ["HTTPConnectionPool(host='localhost', port=4444): Connection refused"],
    "port": ["OSError: [Errno 98] Address already in use", "Error: listen EADDRINUSE :::3000"],
    "dependency": [
        "ModuleNotFoundError: No module named 'yaml'",
        "Error: Cannot find module 'left-pad'",
        "sh: 1: jest: not found",
        "main.go:4:2: no required module provides package example.com/x",
    ],
    "disk": ["OSError: [Errno 28] No space left on device", "npm ERR! code ENOSPC"],
}
CODE = [
    "E   assert 1 == 2",
    "SyntaxError: invalid syntax",
    "E   AssertionError: assert 'ok' == 'Connection refused'",
    "E   Failed: DID NOT RAISE <class 'ConnectionRefusedError'>",
    "tests/test_net.py::test_retries[ECONNREFUSED] PASSED",
    "  ✓ reports ENOSPC to the caller",
    "    except ConnectionRefusedError:",
    "Error: Cannot find module './typo'",
    'psycopg2.errors.UndefinedTable: relation "users" does not exist',
    "",
]


@pytest.fixture(scope="module")
def diagnose():
    with hardwon.open(":memory:") as mem:
        yield mem.recovery.diagnose


@pytest.mark.parametrize(
    ("label", "output"), [(label, text) for label, texts in ENVIRONMENT.items() for text in texts]
)
def test_failures_of_the_environment(diagnose, label, output):
    assert [found.label for found in diagnose(output)] == [label]


@pytest.mark.parametrize("output", CODE)
def test_failures_of_the_code(diagnose, output):
    assert diagnose(output) == []
