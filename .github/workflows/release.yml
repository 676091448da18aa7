name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:
    inputs:
      fetched:
        description: Platforms that ship the fetched Lite and not a build, such as windows-x86_64
        default: ""
      publish:
        description: Publish (on a tag only). Off, this is a dry run that leaves artifacts.
        type: boolean
        default: false

permissions: {}

concurrency:
  group: release-${{ github.ref }}

jobs:
  wheels:
    name: Wheels for ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read # to check out
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04 }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm }
          - { platform: darwin-aarch64, runner: macos-15 }
          - { platform: darwin-x86_64, runner: macos-15-intel }
          - { platform: windows-x86_64, runner: windows-2025 }
    env:
      TFPKG_RELEASE_FETCHED: ${{ inputs.fetched }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
        with:
          python-version: "3.11"
      - run: pip install nox
      - name: Data wheels
        run: nox -s wheel -- --only data
      - name: Build Lite and the wheel, and run the suite on it
        run: nox -s cibuildwheel
      - name: Install as a user would
        run: nox -s test_install -- wheel
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: dist-${{ matrix.platform }}
          path: dist/*.whl
          if-no-files-found: error

  sdist:
    name: Source distribution
    runs-on: ubuntu-24.04
    permissions:
      contents: read # to check out
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
        with:
          python-version: "3.11"
      - run: pip install nox
      - run: nox -s wheel -- --only sdist
      - name: The tag names this version
        if: github.ref_type == 'tag'
        run: ls "dist/tfpkg-${GITHUB_REF_NAME#v}.tar.gz"
      - run: nox -s test_install -- sdist
      - uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: dist-source
          path: dist/*.tar.gz
          if-no-files-found: error

  armv8:
    name: Arm wheels on a Cortex-A72
    needs: wheels
    runs-on: ubuntu-24.04
    permissions:
      contents: read # to check out
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          name: dist-linux-aarch64
          path: dist
      - name: Install qemu and micromamba
        run: |
          sudo apt-get update -qq && sudo apt-get install -qqy qemu-user-static
          conda create -qy -p "$RUNNER_TEMP/tools" --override-channels -c conda-forge micromamba
          echo "$RUNNER_TEMP/tools/bin" >> "$GITHUB_PATH"
      - run: pip install nox
      - run: nox -s test_aarch64 -- --dist dist
        env:
          # The fetched Lite is known not to start on Armv8.0.
          QEMU_CPU: ${{ contains(inputs.fetched, 'linux-aarch64') && 'neoverse-n1' || 'cortex-a72' }}

  github:
    name: Checksums, attestations and the GitHub release
    needs: [wheels, sdist, armv8]
    runs-on: ubuntu-24.04
    permissions:
      attestations: write # to store the attestations
      contents: write # to create the release
      id-token: write # to sign the attestations
    env:
      PUBLISH: ${{ github.ref_type == 'tag' && (github.event_name == 'push' || inputs.publish) }}
    outputs:
      publish: ${{ env.PUBLISH }}
    steps:
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: (cd dist && sha256sum -- *) | tee SHA256SUMS
      - if: env.PUBLISH == 'true'
        uses: actions/attest-build-provenance@977bb373ede98d70efdf65b84cb5f73e068dcc2a # v3.0.0
        with:
          subject-checksums: SHA256SUMS
      - if: env.PUBLISH == 'true'
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}

  pypi:
    name: Publish to PyPI
    needs: github
    if: needs.github.outputs.publish == 'true'
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write # for trusted publishing
    steps:
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      # Data wheels first: if PyPI refuses their size, no tfpkg is left with an extra that fails.
      - run: mkdir data && mv dist/tfpkg_libtensorflow-* data
      - uses: pypa/gh-action-pypi-publish@7245906fb61fa33a13554f9d5fb856fe61758086 # v1.14.3
        with:
          packages-dir: data
      - uses: pypa/gh-action-pypi-publish@7245906fb61fa33a13554f9d5fb856fe61758086 # v1.14.3
