# Builds every release on Debian, tests each on its own system, and drafts a release for a tag.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: tools/dev dist
      - name: Write the test cases and the archives
        # An artifact keeps neither permissions nor links, and an archive does.
        run: |
          .venv/bin/pip install --quiet "$(grep '^onnx==' requirements-dev.txt)" pillow
          .venv/bin/python tools/generate/official_cases.py cases
          .venv/bin/python tests/slow/portability/write_models.py cases/portability
          .venv/bin/python tests/conformance/exceptions.py > cases/exceptions
          tar -czf cases.tar.gz cases
          mkdir release
          mv dist/wheels/*.whl release
          rmdir dist/wheels
          for folder in dist/*; do
            tar -czf "release/onnxrun-${folder#dist/}.tar.gz" -C dist "${folder#dist/}"
          done
      - uses: actions/upload-artifact@v4
        with:
          name: built
          path: |
            release
            cases.tar.gz

  test:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: linux, folder: linux }
          - { runner: ubuntu-24.04-arm, target: linux-aarch64, folder: linux-aarch64 }
          - { runner: windows-2022, target: windows, folder: windows }
          - { runner: macos-15, target: macos, folder: macos/arm64 }
          - { runner: macos-15-intel, target: macos, folder: macos/x86_64 }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      FOLDER: ${{ matrix.folder }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: built
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: |
          python -m tarfile -e cases.tar.gz
          python -m tarfile -e "release/onnxrun-${{ matrix.target }}.tar.gz"
          python -m pip install numpy ml_dtypes
      - if: matrix.target != 'macos'
        run: python -m pip install --no-index --find-links release onnxrun
      - name: The official suite
        run: '"$FOLDER/onnx-run" test cases/node cases/simple --exclude "$(cat cases/exceptions)"'
      - name: Paths, streams, threads and Ctrl-C
        run: python tests/slow/portability/check.py "$FOLDER" cases/portability

  publish:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: built
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes release/*
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
