#!/usr/bin/env bash
# Usage: agent-recipe-smoke.sh [--junit] [NAME…]. See docs/catalogue.md.
exec "$(dirname "${BASH_SOURCE[0]}")/sallyport" recipes smoke "$@"
