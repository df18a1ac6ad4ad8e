# shellcheck shell=bash
# What scripts/demo, scripts/test and .ci/run share. Source it from the top of the checkout.

# install_packages LIST...: installs the Debian packages named in these files, where missing.
install_packages() {
    local wanted missing=() package sudo=()
    mapfile -t wanted < <(grep -hv -e '^#' -e '^$' "$@" | sort -u)
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so nothing is installed. These packages, or your system's" \
            "equivalents, are needed: ${wanted[*]}" >&2
        return
    fi
    for package in "${wanted[@]}"; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "There is no sudo. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        sudo=(sudo)
    fi
    echo "Installing with ${sudo[*]:+sudo }apt-get: ${missing[*]}" >&2
    "${sudo[@]}" apt-get -qq update
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
        install --no-install-recommends "${missing[@]}" >/dev/null

    # Debian starts the servers that it installs, but the tests run private ones.
    [[ -d /run/systemd/system ]] || return 0
    local unit
    for unit in $(dpkg-query -L "${missing[@]}" | sed -En 's|.*/systemd/system/([^/@]+\.(service|socket))$|\1|p'); do
        echo "Disabling $unit, which came with those packages" >&2
        "${sudo[@]}" systemctl --quiet disable --now "$unit" || true
    done
}

# configure DIRECTORY [MESON OPTION...]
configure() {
    local directory=$1 log
    shift
    [[ -f $directory/build.ninja ]] && return
    log=$(meson setup "$directory" "$@" 2>&1) || {
        echo "$log" >&2
        return 1
    }
}
