# Tests on macOS and Windows, and builds the wheels and commands of a release. Linux's tests are .ci/run.
name: platforms

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    name: test on ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: Metal, os: macos-latest, backend: metal }
          - { name: Direct3D 12 with FXC, os: windows-latest, backend: dx12, compiler: fxc }
          - { name: Direct3D 12 with DXC, os: windows-latest, backend: dx12, compiler: staticdxc, features: anyops/static-dxc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 180
    env:
      WGPU_BACKEND: ${{ matrix.backend }}
      WGPU_DX12_COMPILER: ${{ matrix.compiler }}
      FEATURES: ${{ matrix.features }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo run --locked --features "$FEATURES" -- doctor --report
      - run: cargo test --locked --features "$FEATURES" --no-fail-fast -- --include-ignored --skip a_gpu_that_runs_out_of_memory

  release:
    name: build for ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: universal2-apple-darwin }
          # DXC compiles some kernels thirty times faster than the system's FXC, and has f16.
          - { os: windows-latest, target: x86_64-pc-windows-msvc, flags: --features anyops/static-dxc }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: 2_28
          args: --release --manifest-path python/Cargo.toml --out dist ${{ matrix.flags }}
      - name: Check the wheel
        run: |
          for licence in LICENSE-*; do python -m zipfile --list dist/*.whl | grep "licenses/$licence"; done
          python -m pip install dist/*.whl
          cd dist && python -c "import anyops, numpy; assert len(anyops.nms(numpy.float32([[0, 0, 1, 1]] * 2), None, 0.5, cpu=True)) == 1"
      - name: Build the command
        if: runner.os != 'Linux'
        run: |
          cargo install --locked --path cli --root dist/command ${{ matrix.flags }}
          cp LICENSE-* dist/command
      - uses: actions/upload-artifact@v4
        with:
          name: anyops-${{ matrix.target }}
          path: dist
