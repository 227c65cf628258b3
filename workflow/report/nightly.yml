# Trains every run anew each night, and fails on a failed run or a regression.
name: nightly

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: An experiment whose regression to accept, before the night is run

permissions:
  contents: read

# Two nights at once would each save a history that lacks the other.
concurrency: nightly

env:
  CONFIG: "@CONFIG@"
  # What pip installs: git+URL@COMMIT, or a wheel's path in this repository.
  DALISUITE_SOURCE: "@SOURCE@"

jobs:
  nightly:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - uses: mamba-org/setup-micromamba@v2

      - name: Allow user namespaces, which Apptainer needs, and make room for the images
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo rm -rf /usr/local/lib/android /usr/share/dotnet

      - name: Install dalisuite
        run: |
          python -m venv .venv
          .venv/bin/pip install --quiet "${DALISUITE_SOURCE:?set this variable of the repository}"

      - name: Cache the images and the data
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/dalisuite/images/*.sif
            ~/.cache/dalisuite/data
          key: >-
            dalisuite-images-${{ hashFiles(
            '.venv/lib/*/site-packages/dalisuite/_project/envs/*.lock',
            '.venv/lib/*/site-packages/dalisuite/_project/containers/*.def',
            '.venv/lib/*/site-packages/dalisuite/runtime/rootfs.py') }}

      - name: Restore the history
        id: history
        uses: actions/cache/restore@v4
        with:
          path: history
          key: dalisuite-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: dalisuite-history-

      - name: Accept a regression
        if: ${{ inputs.accept }}
        env:
          EXPERIMENT: ${{ inputs.accept }}
        run: .venv/bin/dalisuite nightly --accept "$EXPERIMENT"

      # -j2 trains one run at a time, so that its speed can be compared.
      - name: Train and judge
        run: >-
          .venv/bin/dalisuite nightly -j2 --configfile="$CONFIG"
          --markdown "$GITHUB_STEP_SUMMARY" --junit results/junit.xml

      # A red night is kept too. A job that never restored the history must not replace it.
      - name: Save the history
        if: ${{ !cancelled() && steps.history.outcome == 'success' }}
        uses: actions/cache/save@v4
        with:
          path: history
          key: ${{ steps.history.outputs.cache-primary-key }}

      - name: Upload the pages, the history and the logs
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: nightly
          path: |
            history
            logs
            results/*.html
            results/junit.xml
            results/tables
