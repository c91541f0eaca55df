#!/bin/sh
# Packs the product and its libraries for spark-submit --archives, at the versions that the active
# Python has, and with what executors need of the extras that it has. pyspark is left out, as the
# cluster brings its own. So is the interpreter: each worker needs the same minor version of Python
# on its PATH, and the same operating system and CPU family.
#
# Usage: deploy/pack-environment.sh environment.tar.gz [PLUG_IN...]
# A plug-in is anything that pip installs, such as a folder or a wheel. Name its own dependencies too.
set -eu

archive=${1:-}
case $archive in
    *.tar.gz) ;; # From a plain tar or a zip, Spark unpacks the launcher without its permissions.
    *) echo "usage: pack-environment.sh FILE.tar.gz [PLUG_IN...]" >&2 && exit 2 ;;
esac
shift
project=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/environment/bin" "$(dirname "$archive")"

python -m pip list --format=freeze --exclude spark-bovw > "$work/versions.txt"
extras=$(python -c 'from importlib.util import find_spec
print(*filter(find_spec, ["deltalake", "hdfs_native", "onnxruntime", "pillow_heif", "pydicom", "sentencepiece"]))')
wheel=$("$project/deploy/platform-wheel.sh" "$work")
install="python -m pip install --quiet --no-compile --no-warn-conflicts"
# shellcheck disable=SC2086 # Each extra is a word of its own.
$install --target "$work/environment/site" "$wheel" $extras -c "$work/versions.txt"
[ $# -eq 0 ] || $install --target "$work/environment/site" --no-deps "$@"

interpreter=$(python -c 'import sys; print("python%d.%d" % sys.version_info[:2])')
cat > "$work/environment/bin/python" <<LAUNCHER
#!/bin/sh
# Past the container's link, so that compiled code is found again by the next job.
site=\$(cd -P "\$(dirname "\$0")/../site" && pwd)
PYTHONPATH=\$site\${PYTHONPATH:+:\$PYTHONPATH} exec $interpreter -s "\$@"
LAUNCHER
chmod 755 "$work/environment/bin/python"

tar --use-compress-program "gzip -1" -cf "$archive" -C "$work/environment" bin site
echo "packed $archive, for workers that have $interpreter"
