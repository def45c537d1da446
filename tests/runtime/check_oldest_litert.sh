#!/bin/sh
# Runs the tests of the delegate and of the composite inside the first release of LiteRT; the ordinary tests use the
# newest. That release needs NumPy 1, and Python 3.11 or older. Other versions may be named as arguments.
set -eu
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
schema=$(python -c "from ai_edge_litert import schema_py_generated as schema; print(schema.__file__)")
[ $# -gt 0 ] || set -- 1.0.0

for version in "$@"; do
  packages=$scratch/$version
  python -m pip install --quiet --no-deps --target "$packages" "ai-edge-litert==$version" "numpy<2"
  # The tests write their files with the schema's bindings, which early releases lack.
  cp "$schema" "$packages/ai_edge_litert"
  echo "LiteRT $version"
  PYTHONPATH=$packages${PYTHONPATH:+:$PYTHONPATH} python -m pytest -q -p no:cacheprovider \
    tests/runtime/test_delegate.py tests/recurrent/test_composite.py
done
