# Trains every run anew each night, and fails on a failed run or a regression.
name: nightly

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: An experiment whose regression to accept, before the night is run
      start:
        description: Begin a new baseline, whatever the earlier nights say
        type: boolean

# Each night must see the one before it.
concurrency: nightly

env:
  CONFIG: "@CONFIG@"
  # What pip installs: git+URL@COMMIT, or a wheel's path in this repository.
  DALISUITE_SOURCE: "@SOURCE@"
  # The nights are kept in this branch. The spare ref brings it back if it is deleted.
  HISTORY: refs/heads/dalisuite-history
  SPARE: refs/dalisuite/history

jobs:
  # GitHub stops a schedule after 60 days without activity. Enabling it again is activity.
  keep-schedule:
    if: ${{ github.event_name == 'schedule' }}
    runs-on: ubuntu-24.04
    permissions:
      actions: write
    steps:
      - name: Keep the schedule alive
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh workflow enable "$GITHUB_WORKFLOW" --repo "$GITHUB_REPOSITORY"

  nightly:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: write
    steps:
      # Only the two steps that keep the history are given the token.
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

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

      - name: Restore the images
        id: images
        uses: actions/cache/restore@v4
        with:
          path: ~/.cache/dalisuite/images/*.sif
          key: >-
            dalisuite-images-${{ hashFiles(
            '.venv/lib/*/site-packages/dalisuite/_project/envs/*.lock',
            '.venv/lib/*/site-packages/dalisuite/_project/containers/*.def',
            '.venv/lib/*/site-packages/dalisuite/environments/rootfs.py') }}

      - name: Restore the history
        id: history
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          origin=$(git remote get-url origin)
          git init --quiet history
          cd history
          git remote add origin "$origin"
          git config credential.helper '!gh auth git-credential'
          found=$(git ls-remote origin "$SPARE" "$HISTORY")
          if [ -n "$found" ]; then
            [[ $found == *"$HISTORY"* ]] && ref=$HISTORY || ref=$SPARE
            git fetch --quiet origin "$ref"
            git reset --quiet --hard FETCH_HEAD
          fi

      - name: Accept a regression
        if: ${{ inputs.accept }}
        env:
          EXPERIMENT: ${{ inputs.accept }}
        run: .venv/bin/dalisuite nightly --accept "$EXPERIMENT"

      # -j2 trains one run at a time, so that its speed can be compared.
      - name: Train and judge
        env:
          START: ${{ inputs.start || '' }}
          # With this secret, a change in a variable whose value is not stored can be noticed.
          DALISUITE_KEY: ${{ secrets.DALISUITE_KEY }}
        run: >-
          .venv/bin/dalisuite nightly -j2 --configfile="$CONFIG" ${START:+--start}
          --markdown "$GITHUB_STEP_SUMMARY" --junit results/junit.xml

      # A red night is kept too.
      - name: Save the history
        if: ${{ !cancelled() && steps.history.outcome == 'success' }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cd history
          git config user.name dalisuite
          git config user.email dalisuite@invalid
          git add --all
          git diff --cached --quiet && exit
          git commit --quiet --message "Add the night of $(date -u +%F)"
          save() { git push --quiet --atomic origin "HEAD:$HISTORY" "+HEAD:$SPARE"; }
          save || { git pull --quiet --rebase origin "$HISTORY" && save; }

      # A saved cache cannot be changed, so its key also says which images it holds.
      - name: Name the images
        id: built
        if: ${{ !cancelled() && steps.images.outcome == 'success' }}
        env:
          LOCKS: ${{ steps.images.outputs.cache-primary-key }}
        run: |
          names=$(echo ~/.cache/dalisuite/images/*.sif | sha256sum)
          echo "key=$LOCKS-${names:0:12}" >> "$GITHUB_OUTPUT"

      - name: Save the images
        if: >-
          ${{ !cancelled() && steps.built.outputs.key
          && steps.built.outputs.key != steps.images.outputs.cache-matched-key }}
        uses: actions/cache/save@v4
        with:
          path: ~/.cache/dalisuite/images/*.sif
          key: ${{ steps.built.outputs.key }}

      # Not report.html, which shows your images, nor logs/, which holds what your programs print.
      - name: Upload the verdict
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: nightly
          path: |
            results/history.html
            results/junit.xml
            results/tables/history.tsv
