# shellcheck shell=bash
# What the scripts that use conda-forge share. Source it from the top of the checkout.

if ! command -v micromamba >/dev/null; then
  echo "This needs micromamba, to take packages from conda-forge. docs/install.md says how to get it." >&2
  exit 1
fi

conda_platform=linux-$(uname -m | sed s/x86_64/64/)
conda_lock=packaging/conda-$conda_platform.lock

conda_create() { micromamba create --yes --quiet --override-channels --channel conda-forge "$@"; }

# They are only in micromamba's cache, which may be cleaned.
keep_licences() {
  local package
  sed -En 's/.*"extracted_package_dir": "(.*)".*/\1/p' "$conda_dir"/run/conda-meta/*.json | while read -r package; do
    mkdir -p "$conda_dir/licences/${package##*/}"
    cp -r "$package/info/about.json" "$conda_dir/licences/${package##*/}"
    [[ ! -d $package/info/licenses ]] || cp -r "$package/info/licenses/." "$conda_dir/licences/${package##*/}"
  done
}

# Sets conda_dir to a directory with two installations of the locked packages, and makes them if they are missing.
# `build` is to compile with. `run` is to ship, because a library such as OpenSSL has the path of its installation
# compiled in and loads settings from there, so that path must be one that only root can create.
install_locked_packages() {
  [[ -f $conda_lock ]] || scripts/renew-lock
  # Outside the checkout, so that all checkouts share it and what ccache compiled against it.
  conda_dir=${XDG_CACHE_HOME:-$HOME/.cache}/epochcast/$(sha256sum "$conda_lock" | cut -c 1-12)
  [[ ! -f $conda_dir/complete ]] || return 0
  echo "Installing $conda_lock into $conda_dir" >&2
  rm -rf "$conda_dir"
  conda_create --no-deps --file "$conda_lock" --prefix "$conda_dir/build"
  conda_create --no-deps --file "$conda_lock" --prefix "$conda_dir/run" --relocate-prefix /usr/lib/epochcast
  keep_licences
  touch "$conda_dir/complete"
}
