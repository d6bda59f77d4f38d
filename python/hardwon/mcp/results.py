"""What the tools answer with: the fields of the API's results that an agent can use."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

# Clients check each result against its schema, and `anyOf` is much slower to check than this.
TextOrNull = Annotated[str | None, WithJsonSchema({"type": ["string", "null"]})]
NumberOrNull = Annotated[float | None, WithJsonSchema({"type": ["number", "null"]})]


class Result(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Remembered(Result):
    id: str = Field(description="The pattern's id, for `forget`.")
    strategy: str = Field(description="As stored, with secrets and personal details removed.")


class Advice(Result):
    id: str
    strategy: str
    task: str = Field(description="The task that it was learned on.")
    similarity: float
    expected_success: float = Field(description="On tasks like yours, from 0 to 1.")


class Recalled(Result):
    recall_id: str = Field(description="Pass it to `feedback` once you know how the task went.")
    advice: list[Advice]
    pitfalls: list[Advice]


class Reported(Result):
    counted: list[str] = Field(description="The ids that this report was learned from.")
    already_reported: list[str] = Field(description="Ids whose first report stands.")


class Hit(Result):
    source: str
    id: str
    score: float
    text: str
    metadata: dict[str, Any]


class Hits(Result):
    hits: list[Hit]


class Entry(Result):
    key: str
    value: Any
    expires_at: NumberOrNull = Field(description="In seconds since 1970.")


class Entries(Result):
    entries: list[Entry]
    next_after: TextOrNull = Field(description="If there are more, pass this as `after`.")


class Stored(Result):
    replaced: bool


class Forgotten(Result):
    deleted: int


class Choice(Result):
    agent: str
    confidence: float = Field(description="Its chance of success, from 0 to 1.")
    expected_cost: NumberOrNull
    outcomes: int


class Routed(Choice):
    decision_id: str = Field(description="Pass it to `feedback`.")
    alternatives: list[Choice]


class Definition(Result):
    id: str
    kind: str
    line: int
    score: float
    text: str


class Definitions(Result):
    definitions: list[Definition]


class Impact(Result):
    tests: list[str]
    total_tests: int
    changed: list[str]


class Plan(Result):
    plan_id: str = Field(description="Pass it to `feedback`.")
    steps: list[str]
    cost: float


class Insight(Result):
    id: str
    kind: str
    summary: str
    action: TextOrNull
    strength: float


class Insights(Result):
    insights: list[Insight]
