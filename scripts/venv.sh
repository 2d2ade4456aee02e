# Sourced by the scripts in this folder: `use_venv EXTRAS` puts a virtual environment on PATH that
# has this checkout installed with those extras (comma-separated, or empty).
# The environment is .venv in the checkout, or $EFSYNC_VENV. With cargo on PATH, the native extension
# is built too, and built again when its source has changed.

EFSYNC_CHECKOUT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

use_venv() {
    local extras=${1:-} venv=${EFSYNC_VENV:-$EFSYNC_CHECKOUT/.venv}
    [[ $venv == /* ]] || venv=$PWD/$venv
    if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "efsync needs python3, version 3.11 or later, on PATH" >&2
        return 1
    fi
    if [[ ! -x $venv/bin/pip ]]; then
        echo "Creating a virtual environment in $venv" >&2
        python3 -m venv "$venv" || return
    fi
    local crate=$EFSYNC_CHECKOUT/efsync/native
    local extension
    extension=$(_extension_in "$crate")
    # An extension older than its source may no longer fit the Python that calls it.
    if [[ -f $extension && -n $(find "$crate/Cargo.toml" "$crate/src" -type f -newer "$extension") ]]; then
        rm "$extension"
    fi
    local builds=
    if [[ ! -f $extension ]] && command -v cargo >/dev/null; then builds=1; fi
    if [[ $builds ]] || ! _venv_is_complete "$venv" "$extras"; then
        echo "Installing this checkout${extras:+ with [$extras]} into $venv" >&2
        [[ ! $builds ]] || echo "Building the native extension with cargo; the first time takes a few minutes" >&2
        # "compat" is a plain path entry. The default is an import hook, which slows every start.
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --config-settings editable_mode=compat \
            --editable "$EFSYNC_CHECKOUT${extras:+[$extras]}" >&2 || return
        extension=$(_extension_in "$crate")
    fi
    if [[ $builds && ! -f $extension ]]; then
        echo "The native extension did not build, so efsync takes the slower Python path." >&2
        echo "To see why: cargo build --release --manifest-path $crate/Cargo.toml" >&2
    elif [[ ! -f $extension ]]; then
        echo "cargo is not on PATH, so efsync takes the slower Python path. Install Rust for the native one." >&2
    fi
    export VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH
    # .ci/run leaves MinIO and the other S3 clients here. Last, so that its Python stays unused.
    [[ ! -d $EFSYNC_CHECKOUT/.tools/bin ]] || PATH=$PATH:$EFSYNC_CHECKOUT/.tools/bin
}

# A wheel names it _native.abi3.so. An editable install names it after the Python that built it.
_extension_in() { find "$1" -maxdepth 1 -name '_native.*.so' -print -quit; }

# Is efsync installed from this checkout, with everything that pyproject.toml asks for today?
_venv_is_complete() {
    [[ -x $1/bin/efsync ]] && "$1/bin/python" -I - "$EFSYNC_CHECKOUT" "$2" 2>/dev/null <<'PYTHON'
import sys, tomllib
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from packaging.requirements import Requirement  # comes with the test extra

checkout, extras = Path(sys.argv[1]), filter(None, sys.argv[2].split(","))
project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
wanted = project["dependencies"] + [line for extra in extras for line in project["optional-dependencies"][extra]]
assert Path(find_spec("efsync").origin).parents[1].samefile(checkout)
assert all(need.specifier.contains(version(need.name), prereleases=True) for need in map(Requirement, wanted))
PYTHON
}
