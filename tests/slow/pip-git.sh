#!/bin/bash
# Installs the committed HEAD into a fresh environment with `pip install git+file://...`.
source "$(dirname "$0")/common.bash"

"$python" -m venv "$scratch/venv"
# pip clones into TMPDIR. A build tree inside the clone has the relative paths of build/.
TMPDIR=$scratch CCACHE_BASEDIR=$scratch SKBUILD_BUILD_DIR=build \
  "$scratch/venv/bin/pip" install -q "git+file://$root@$(git rev-parse HEAD)"
check_python_environment "$scratch/venv"
