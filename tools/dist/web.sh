#!/bin/bash
# The npm package. ONNXRUN_OPS in the environment makes it a selective build.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tools/web/environment.bash

tree=build-dist/web${ONNXRUN_OPS:+-selective}
build_web_package "$tree" -DONNXRUN_OPS="${ONNXRUN_OPS:-}"
rm -rf dist/web
mkdir -p dist
cp -r "$tree/web" dist/web
