name: suite

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  suite:
    if: ${{ github.event_name != 'schedule' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4

      - uses: ./.github/actions/prepare

      - name: Run the suite
        run: ./suite run

      - name: Post the summary
        if: ${{ !cancelled() }}
        run: ./suite check --markdown "$GITHUB_STEP_SUMMARY" --junit results/junit.xml

      - name: Upload the report and the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: results
          path: |
            results
            !results/**/data.mdb
            !results/**/checkpoints/**

  tests:
    name: Linters and tests, ${{ matrix.shard }} of 3
    if: ${{ github.event_name != 'schedule' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: .ci/run --shard ${{ matrix.shard }}/3

  slow:
    name: Slow tests, ${{ matrix.shard }} of 3
    if: ${{ github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" ./suite test --slow --shard ${{ matrix.shard }}/3

  newest:
    name: Try the newest DALI, JAX and Flax
    if: ${{ github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4

      - uses: ./.github/actions/prepare

      # Paxml holds its image to an old JAX, so only Flax's experiments can move.
      - name: Try them beside the locked versions
        shell: bash
        run: >-
          ./suite try nvidia-dali-cuda120 jax flax -j2
          --config 'select=[flax-mlp,flax-mlp-sharded,flax-cnn,flax-example]' 'seeds=[0,1,2,3,4]'
          | sed 's/^/    /' | tee "$GITHUB_STEP_SUMMARY"

      - name: Try the lessons on them
        if: ${{ !cancelled() }}
        shell: bash
        run: >-
          mkdir -p resources/lessons && cd resources/lessons &&
          ../../suite try nvidia-dali-cuda120 jax flax --configfile ../../config/lessons.yaml
          | sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Upload the report and the logs
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: newest
          path: |
            results/stacks.html
            results/tables/stacks.tsv
            resources/locks
            logs
            resources/lessons/results/stacks.html
            resources/lessons/logs
