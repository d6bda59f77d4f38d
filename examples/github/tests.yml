# Goes in .github/workflows. Wraps the test step, so that an outage does not fail the run.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Until Hardwon is on PyPI, name your wheel or checkout of it here.
      - run: pipx install uv && pipx install "$HARDWON_PACKAGE"
        env:
          HARDWON_PACKAGE: ${{ vars.HARDWON_PACKAGE }}
      - name: Keep what has been learned
        uses: actions/cache@v4
        with:
          path: .hardwon
          key: hardwon-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: hardwon-
      - run: uv sync --locked
      - run: docker compose up --detach
      - run: hardwon heal -- uv run pytest
