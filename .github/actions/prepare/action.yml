name: Prepare
description: Give the runner what dalisuite needs, and restore the images and the data
runs:
  using: composite
  steps:
    - uses: mamba-org/setup-micromamba@v2

    - name: Allow user namespaces, which Apptainer needs, and make room for the images
      shell: bash
      run: |
        sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
        sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/hostedtoolcache/CodeQL

    - uses: actions/cache@v4
      with:
        path: |
          ~/.cache/dalisuite/images/*.sif
          ~/.cache/dalisuite/data
        key: dalisuite-${{ hashFiles('envs/*.lock', 'containers/*', 'src/dalisuite/environments/rootfs.py') }}
