import os

# Nothing in these tests may be traced to an outside service, whatever the developer has set.
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
for name in ("LANGSMITH", "LANGCHAIN"):
    os.environ[f"{name}_TRACING"] = os.environ[f"{name}_TRACING_V2"] = "false"
