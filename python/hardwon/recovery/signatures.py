"""Recognises failures of the environment in what a command printed."""

import re
from collections.abc import Iterable, Iterator

from hardwon.privacy import scrub
from hardwon.recovery.records import Diagnosis

LINE_CHARS = 1000
_EVIDENCE_CHARS = 300

# A service is known by its name or its usual port, in a line that says it is out of reach.
_SERVICES = {
    "postgres": ("database", r"postgres|psycopg|asyncpg|pgsql|\bPG::|\bpq:", "5432"),
    "mysql": ("database", r"mysql|mariadb", "3306"),
    "mongodb": ("database", r"mongo", "27017"),
    "sqlserver": ("database", r"sql ?server|mssql", "1433"),
    "elasticsearch": ("database", r"elastic|opensearch", "9200"),
    "redis": ("cache", r"redis|valkey", "6379"),
    "memcached": ("cache", r"memcache", "11211"),
    "rabbitmq": ("broker", r"rabbit|amqp|\bpika\b", "5672"),
    "kafka": ("broker", r"kafka|NoBrokersAvailable", "9092"),
    "nats": ("broker", r"\bnats\b", "4222"),
    "selenium": ("webdriver", r"selenium|webdriver|chromedriver|geckodriver", "4444|9515"),
}
_UNREACHABLE = re.compile(
    r"ECONNREFUSED|ECONNRESET|connection ?(?:was )?(?:refused|reset|closed|lost|timed out)"
    r"|actively refused|(?:could ?n[o']t|can ?n?[o']t|unable to|failed to) connect"
    r"|Error \d+ connecting|timeout connecting|closed the connection|server has gone away"
    r"|(?:AMQP|Redis|Kafka)ConnectionError|RedisConnectionException|Communications link failure"
    r"|ServerSelection(?:Timeout)?Error|NoBrokersAvailable"
    r"|brokers? (?:are down|may not be available)"
    r"|no servers available|database system is (?:starting up|shutting down)",
    re.IGNORECASE,
)
_OTHERS = {
    "webdriver": (
        r"SessionNotCreated|session not created|NoSuchDriver|chrome not reachable"
        r"|(?:chrome|gecko)driver'? executable needs|Chrome failed to start|DevToolsActivePort"
        r"|[Uu]nable to obtain driver|[Ll]aunch: Executable doesn't exist"
    ),
    "port": (
        r"EADDRINUSE|[Aa]ddress already in use|port is already allocated|AddrInUse"
        r"|Only one usage of each socket address|[Pp]ort \d+ (?:is|was) already in use"
    ),
    "dependency": (
        r"No module named|Cannot find (?:module|package) '[^./]|command not found"
        r"|sh: \d+: \S+: not found|is not recognized as an internal or external command"
        r"|cannot open shared object file|no required module provides package|missing go\.sum entry"
        r"|cannot load such file|Could not resolve dependencies|Bundler::GemNotFound"
    ),
    "disk": (
        r"ENOSPC|[Nn]o space left on device|[Dd]isk quota exceeded|disk is full"
        r"|not enough space on the disk"
    ),
}
_OTHER_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _OTHERS.items()}
_ANY = re.compile(
    r"conn|refused|gone away|link failure|serverselection|broker|servers|database system"
    r"|session|driver|chrome|devtools|executable|addr|already|module|cannot|not found"
    r"|not recognized|go\.sum|dependencies|gemnotfound|enospc|space|disk"
)
# A test that expects an error, or passes with one in its name, shows nothing about the environment.
_QUOTATION = re.compile(
    r"AssertionError|AssertionFailedError|\bassert\b|DID NOT RAISE|\bPASSED\b|\.\.\. ok\b|[✓✔]"
    r"|--- PASS|^\W*(?:Expected|Received)\b|^\s*>?\s*\d+ \||^\s*(?:except|raise|def|with) "
    r"|^E?\s+[-+?] "
    # pytest ends a traceback with its place, whose path and line number may suggest any service.
    r"|\.py:\d+: \w+\s*$"
)
_CODE_ERROR = re.compile(r"(?:Error|Exception)\b|\berror\b|\bFAIL|panicked|\bassert\b")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")

KINDS = ("database", "cache", "broker", "service", *_OTHERS)
NAMES = (*KINDS, *_SERVICES)


def lines_of(text: str) -> list[str]:
    return [line[:LINE_CHARS] for line in _COLOUR.sub("", text).splitlines()]


def evidence(line: str) -> str:
    return " ".join(scrub(line).split())[:_EVIDENCE_CHARS]


def telling(lines: Iterable[str]) -> Iterator[str]:
    return (line for line in lines if not _QUOTATION.search(line))


def diagnose(lines: Iterable[str]) -> list[Diagnosis]:
    """Each kind of failure once, in the order of first appearance."""
    found: dict[tuple[str, str | None], Diagnosis] = {}
    for line in telling(line for line in dict.fromkeys(lines) if _ANY.search(line.lower())):
        if (key := _classify(line)) and key not in found:
            found[key] = Diagnosis(*key, evidence(line))
    # A client's own error comes with the bare socket error that caused it.
    if any(service for _, service in found):
        found.pop(("service", None), None)
    if ("webdriver", "selenium") in found:
        found.pop(("webdriver", None), None)
    return list(found.values())


def code_error(lines: list[str]) -> str:
    """The lines that best say how the code itself failed, by which to look up past fixes."""
    errors = [line for line in lines if _CODE_ERROR.search(line)] or lines
    return " ".join(evidence(line) for line in list(dict.fromkeys(errors))[-3:]).strip()


def _classify(line: str) -> tuple[str, str | None] | None:
    for kind, pattern in _OTHER_PATTERNS.items():
        if pattern.search(line):
            return kind, None
    if not _UNREACHABLE.search(line):
        return None
    for service, (kind, _, ports) in _SERVICES.items():
        if re.search(rf"(?::|port[ =]|, )(?:{ports})\b", line):
            return kind, service
    # pytest's summary starts with the test's own name, which may mention any service.
    message = line.partition(" - ")[2] if line.startswith(("FAILED ", "ERROR ")) else line
    for service, (kind, names, _) in _SERVICES.items():
        if re.search(names, message or line, re.IGNORECASE):
            return kind, service
    return "service", None
