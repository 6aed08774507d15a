#!/bin/bash
# Lints the release workflow.
source "$(dirname "$0")/common.bash"

conda_environment "$root/build-workflow" actionlint shellcheck
PATH=$root/build-workflow/bin:$PATH actionlint .github/workflows/*.yml
