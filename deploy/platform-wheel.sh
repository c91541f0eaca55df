#!/bin/sh
# Builds a wheel that does not ask for pyspark, so that installing it leaves a platform's own in
# place. Prints its path.
#
# Usage: deploy/platform-wheel.sh FOLDER
set -eu

folder=${1:?usage: platform-wheel.sh FOLDER}
project=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp -R "$project/spark_bovw" "$project/README.md" "$project/.gitignore" "$work"
sed -e '/^    "pyspark[<>=]/d' "$project/pyproject.toml" > "$work/pyproject.toml"
python -m pip wheel --quiet --no-deps --wheel-dir "$work/dist" "$work" >&2
mkdir -p "$folder"
cp "$work"/dist/*.whl "$folder"
echo "$folder/$(ls "$work/dist")"
