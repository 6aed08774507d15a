#!/bin/bash
# The libraries for aarch64 with glibc 2.28 or later, and a static onnx-run.
source "$(dirname "$0")/common.bash"

linux_release aarch64 dist/linux-aarch64
