name: suite

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  suite:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4

      - uses: mamba-org/setup-micromamba@v2

      - name: Allow user namespaces, which Apptainer needs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - name: Make room for building the images
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet

      - name: Restore the images and the data
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/dalisuite/images
            ~/.cache/dalisuite/data
          key: dalisuite-${{ hashFiles('envs/*.lock', 'containers/*', 'src/dalisuite/runtime/rootfs.py') }}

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
