name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions: {}

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    name: Lint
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
      - name: Install actionlint
        run: |
          conda create -qy -p "$RUNNER_TEMP/tools" --override-channels -c conda-forge actionlint
          echo "$RUNNER_TEMP/tools/bin" >> "$GITHUB_PATH"
      - run: pip install nox
      - run: nox -s lint

  test:
    name: Test ${{ matrix.platform }}
    needs: lint
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read # to check out
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04, may-skip: "models,platform" }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm, may-skip: "models,platform" }
          - { platform: darwin-aarch64, runner: macos-15, may-skip: "models,platform" }
          # Google's current packages do not exist for Intel macOS.
          - { platform: darwin-x86_64, runner: macos-15-intel, may-skip: "models,platform,oracle,feature" }
          - { platform: windows-x86_64, runner: windows-2025, may-skip: "models,platform,compiler,tool,feature" }
    env:
      NATIVE_BUILD_CACHE: ${{ github.workspace }}/.cache
      TFPKG_TEST_CACHE: ${{ github.workspace }}/.cache/tests
      TFPKG_TEST_MAY_SKIP: ${{ matrix.may-skip }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
        with:
          python-version: |
            3.14
            3.13
            3.12
            3.11
      - uses: actions/cache@caa296126883cff596d87d8935842f9db880ef25 # v5.1.0
        id: cache
        with:
          key: natives-${{ matrix.platform }}-${{ hashFiles('pins.toml', 'native_build/*.py') }}
          path: |
            .cache/wheels
            .cache/tests
            src/tfpkg/_native/liblite/darwin-x86_64
      - run: pip install nox
      - name: Build Lite, where there is none to fetch
        if: matrix.platform == 'darwin-x86_64' && steps.cache.outputs.cache-hit != 'true'
        run: nox -s build -- lite
      - run: nox -s test --error-on-missing-interpreters
