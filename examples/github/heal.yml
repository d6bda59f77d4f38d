# Goes in .github/workflows. Diagnoses a failed run of tests.yml, takes the playbook's steps,
# and opens a pull request if they changed tracked files.
name: Heal

on:
  workflow_run:
    workflows: [Tests]
    types: [completed]

permissions: {}

jobs:
  heal:
    # workflow_run has write access, so code from a fork must never get this far.
    if: >-
      github.event.workflow_run.conclusion == 'failure' &&
      github.event.workflow_run.head_repository.full_name == github.repository &&
      !startsWith(github.event.workflow_run.head_branch, 'heal/')
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: write
      pull-requests: write
    env:
      RUN_ID: ${{ github.event.workflow_run.id }}
      RUN_URL: ${{ github.event.workflow_run.html_url }}
      BASE: ${{ github.event.workflow_run.head_branch }}
      BRANCH: heal/${{ github.event.workflow_run.id }}-${{ github.event.workflow_run.run_attempt }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.workflow_run.head_sha }}
          persist-credentials: false
      # Until Hardwon is on PyPI, name your wheel or checkout of it here.
      - run: pipx install uv && pipx install "$HARDWON_PACKAGE"
        env:
          HARDWON_PACKAGE: ${{ vars.HARDWON_PACKAGE }}
      - name: Fetch the log
        run: gh run view "$RUN_ID" --log-failed > "$RUNNER_TEMP/failed.log"
        env:
          GH_TOKEN: ${{ github.token }}
      # The playbook's commands are not handed the token.
      - name: Diagnose and treat
        run: |
          status=0
          hardwon heal --db "$RUNNER_TEMP/heal.db" --log "$RUNNER_TEMP/failed.log" \
            2> "$RUNNER_TEMP/diagnosis.txt" || status=$?
          # Indented, the log's text is shown as code and not read as Markdown.
          sed 's/^/    /' "$RUNNER_TEMP/diagnosis.txt" | tee -a "$GITHUB_STEP_SUMMARY" > "$RUNNER_TEMP/body.md"
          exit "$status"
      - name: Open a pull request
        run: |
          if git diff --quiet; then exit 0; fi
          printf '\nThe run that failed: %s\n' "$RUN_URL" >> "$RUNNER_TEMP/body.md"
          gh auth setup-git
          git switch --create "$BRANCH"
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --all --message 'Apply the heal playbook'
          git push origin "$BRANCH"
          gh pr create --base "$BASE" --head "$BRANCH" \
            --title 'Apply the heal playbook' --body-file "$RUNNER_TEMP/body.md"
        env:
          GH_TOKEN: ${{ github.token }}
