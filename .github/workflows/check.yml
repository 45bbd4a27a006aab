# The quick tests, and the gem's install, on each platform. .ci/run has the long ones.
name: check

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux-and-macos:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
        ruby: ["2.7", "3.4", "4.0"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: ${{ matrix.ruby }}
      - name: Install libraries, and let the tests attach
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends zlib1g-dev libdw-dev libiberty-dev libbpf-dev clang
          sudo sysctl kernel.yama.ptrace_scope=0
      - name: Install timeout, and no other GNU tool
        if: runner.os == 'macOS'
        run: |
          brew install coreutils
          mkdir "$RUNNER_TEMP/bin"
          ln -s "$(command -v gtimeout)" "$RUNNER_TEMP/bin/timeout"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - run: make -s -j3 all c-tests
        id: build
      - run: make check
      - name: Install the gem
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: ruby test/install/install_test.rb --name test_the_built_gem

  # Actions cannot run inside an Alpine container on arm64, so Docker is called from the host.
  alpine:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: |
          docker run --rm --init --cap-add SYS_PTRACE -v "$PWD:/rblens" -w /rblens ruby:3.4-alpine sh -ec '
            apk add build-base zlib-dev elfutils-dev linux-headers coreutils
            make check
            ruby test/install/install_test.rb --name test_the_built_gem'
