"""What a swarm stores and reports."""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

Role: TypeAlias = Literal["worker", "coordinator"]
AgentStatus: TypeAlias = Literal["starting", "active", "draining", "isolated", "dead", "stopped"]
TaskStatus: TypeAlias = Literal["queued", "leased", "done", "failed"]
Condition: TypeAlias = Literal["healthy", "warning", "critical", "stopped"]
Trend: TypeAlias = Literal["improving", "stable", "degrading"]
Method: TypeAlias = Literal["vote", "recency", "authority"]

Seconds: TypeAlias = Annotated[float, Meta(gt=0, le=1e7)]
Share: TypeAlias = Annotated[float, Meta(gt=0, le=1)]
Count: TypeAlias = Annotated[int, Meta(ge=1, le=1_000_000)]


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    """Where trouble begins. They are kept in the store, so every process judges alike."""

    timeout: Seconds = 5.0
    """The longest that a check may take, and the oldest that a heartbeat may be."""
    startup: Seconds = 60.0
    unavailable_after: Count = 3
    recovered_after: Count = 2
    min_cut: Annotated[float, Meta(ge=0, le=100)] = 3.0
    """The cut of a healthy swarm. 0 is for a swarm that has no use for links."""
    load: Share = 0.8
    memory: Share = 0.9
    cpu: Share = 0.9
    queue: Count = 10
    errors: Count = 3
    error_window: Seconds = 60.0
    horizon: Seconds = 60.0
    """How far ahead failures are predicted."""
    alert_cooldown: Seconds = 60.0


class Sample(Struct, frozen=True, array_like=True):
    at: float
    load: float
    memory: float
    cpu: float


class Agent(Struct, frozen=True):
    id: str
    group: str
    """Agents of one group can do each other's work."""
    role: Role
    status: AgentStatus
    check: str
    """"heartbeat", "process", "callable" or a URL."""
    started_at: float
    seen_at: float
    changed_at: float
    """When the status last changed."""
    authority: float = 1.0
    memory_limit: int | None = None
    pid: int | None = None
    process: str | None = None
    """The host and start time of the process, since a pid alone gets reused."""
    managed: bool = False
    """Whether an executor started it, and so is expected to bring it back."""
    retiring: bool = False
    release_at: float | None = None
    """When its quarantine ends."""
    available: bool = True
    exited: bool = False
    failed_checks: int = 0
    passed_checks: int = 0
    quick_restarts: int = 0
    tasks_run: int = 0
    error_rate: float = 0.0
    load: float = 0.0
    memory: float = 0.0
    cpu: float = 0.0
    samples: tuple[Sample, ...] = ()

    @property
    def live(self) -> bool:
        return self.available and self.status in ("active", "draining")

    @property
    def working(self) -> bool:
        """Whether it can be given more work."""
        return self.available and self.status == "active"

    @property
    def expected(self) -> bool:
        """Whether the swarm is short of it while it is not live."""
        return self.managed if self.status == "dead" else self.status not in ("isolated", "stopped")


class Link(Struct, frozen=True):
    a: str
    b: str
    weight: float = 1.0
    automatic: bool = False
    """Whether healing made it, and so may take it away again."""


class Task(Struct, frozen=True):
    id: str
    payload: Any
    status: TaskStatus
    group: str | None
    agent: str | None
    token: str | None
    """Names one lease. Only the latest lease can finish the task."""
    lease_until: float | None
    attempts: int
    failures: int
    result: Any
    error: str | None
    submitted_at: float
    finished_at: float | None


class Event(Struct, frozen=True):
    id: str
    at: float
    kind: str
    subject: str
    message: str


class Failure(Struct, frozen=True):
    id: str
    at: float
    agent: str
    cause: str
    error: str


class WeakAgent(Struct, frozen=True):
    agent: str
    risk: float
    reason: Literal["no_links", "articulation_point", "few_links"]
    strength: float
    """The total weight of its links to live agents."""


class Topology(Struct, frozen=True):
    """The graph of the live agents."""

    agents: list[str]
    links: list[Link]
    condition: Condition
    min_cut: float | None
    """None with fewer than two agents."""
    target: float
    cut_side: list[str]
    """The smaller of the two sides of the cut."""
    cut_links: list[Link]
    components: list[list[str]]
    articulation_points: list[str]
    isolated: list[str]
    weak: list[WeakAgent]
    hubs: list[str]
    """Agents with far more links than the rest."""


class Bottleneck(Struct, frozen=True):
    agent: str
    kind: Literal["queue", "cpu", "memory", "hub", "coordinator"]
    value: float
    threshold: float


class MetricTrend(Struct, frozen=True):
    agent: str
    metric: str
    value: float
    slope: float
    """Change a second."""
    fit: float
    """The share of the variance that a straight line explains."""


class Prediction(Struct, frozen=True):
    agent: str
    metric: str
    seconds_left: float
    confidence: float


class Spread(Struct, frozen=True):
    """Failures that one agent causes in others."""

    cause: str
    victims: list[str]
    """Empty where it harms the swarm by failing the tasks that its peers manage."""
    count: int


class Snapshot(Struct, frozen=True):
    id: str
    at: float
    health: float
    condition: Condition
    min_cut: float | None
    live: int
    expected: int
    links: int
    queued: int
    leased: int
    loads: dict[str, float]
    """The mean load of each group's working agents."""
    problems: list[str]


class Observation(Struct, frozen=True):
    """The swarm at one moment, and all that follows from it."""

    summary: Snapshot
    thresholds: Thresholds
    agents: dict[str, Agent]
    links: list[Link]
    barred: list[tuple[str, str]]
    queues: dict[str, int]
    topology: Topology
    bottlenecks: list[Bottleneck]
    predictions: list[Prediction]
    spreads: list[Spread]


class Belief(Struct, frozen=True):
    subject: str
    agent: str
    value: Any
    confidence: float
    at: float


class Resolution(Struct, frozen=True):
    subject: str
    value: Any
    method: Literal["vote", "recency", "authority", "manual", "escalated"]
    at: float
