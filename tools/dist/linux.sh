#!/bin/bash
# The libraries for x86-64 with glibc 2.28 or later, and a static onnx-run.
source "$(dirname "$0")/common.bash"

linux_release x86_64 dist/linux
