# shellcheck shell=bash
# Building for this machine, or across for another. Source it after setup.sh.

# note_as_installed PACKAGE ROOT DATABASE: as much of dpkg's records as dpkg-shlibdeps reads.
note_as_installed() {
    local name list
    name=$(dpkg-deb -f "$1" Package)
    printf 'Package: %s\nStatus: install ok installed\nArchitecture: all\nMaintainer: -\n' "$name" >>"$3/status"
    printf 'Version: %s\nDescription: -\n\n' "$(dpkg-deb -f "$1" Version)" >>"$3/status"
    dpkg-deb --fsys-tarfile "$1" | tar -t | sed "s|/\$||; s|^\\.|$2|" >"$3/info/$name.list"
    for list in symbols shlibs; do
        dpkg-deb -I "$1" "$list" >"$3/info/$name.$list" 2>/dev/null || rm "$3/info/$name.$list"
    done
}

# unpack_libraries ARCHITECTURE DIRECTORY: Debian's builds of all that stackdump links to. apt gets
# a state of its own, so that the system learns of no other architecture.
unpack_libraries() {
    local root=$2 state names package link
    state=$(mktemp -d)
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    local apt=(apt-get -qq "-oAPT::Architecture=$1" "-oAPT::Architectures=$1" -oDebug::NoLocking=true
        "-oDir::State=$state" "-oDir::State::status=$state/status" "-oDir::Cache=$state"
        "-oAPT::Sandbox::User=$(id -un)")
    mapfile -t names < <(grep -h -e '^lib.*-dev$' -e '^nettle-dev$' -e '^zlib1g-dev$' \
        scripts/packages/{build,packaging}.txt)
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends "${names[@]}" libcmocka-dev >/dev/null
    rm -rf "$root.part"
    mkdir -p "$root.part"/dpkg/{info,updates}
    for package in "$state"/archives/*.deb; do
        dpkg-deb -x "$package" "$root.part"
        note_as_installed "$package" "$root" "$root.part/dpkg"
    done
    rm -rf "$state"
    find "$root.part/usr/lib" -name '*.so' -lname '/*' | while read -r link; do
        ln -sfr "$root.part$(readlink "$link")" "$link"
    done
    mv -T "$root.part" "$root"
}

# choose_target [ARCHITECTURE]: Debian's name for it, by default this machine's. Sets `architecture`,
# `sysroot` and `tool_prefix` (both empty for this machine), and `target_options` for meson.
choose_target() {
    architecture=${1:-} sysroot='' tool_prefix='' target_options=()
    local own
    own=$(dpkg --print-architecture 2>/dev/null || uname -m)
    architecture=${architecture:-$own}
    [[ $architecture != "$own" ]] || return 0
    if [[ $architecture != arm64 ]]; then
        echo "Cannot build for $architecture here. The choices are $own and arm64." >&2
        return 2
    fi
    install_packages <(echo gcc-aarch64-linux-gnu)
    tool_prefix=aarch64-linux-gnu-
    sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/stackdump/libraries-$architecture
    mkdir -p "$(dirname "$sysroot")"
    {
        flock 9
        [[ -d $sysroot ]] || unpack_libraries "$architecture" "$sysroot"
        [[ -f $sysroot/cross.ini ]] || cat >"$sysroot/cross.ini" <<END
[binaries]
c = ['${tool_prefix}gcc', '--sysroot=$sysroot']
ar = '${tool_prefix}ar'
strip = '${tool_prefix}strip'
pkgconfig = 'pkg-config'
[properties]
sys_root = '$sysroot'
pkg_config_libdir = ['$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig', '$sysroot/usr/share/pkgconfig']
needs_exe_wrapper = true
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
    } 9>"$sysroot.lock"
    # shellcheck disable=SC2034 # The caller uses it.
    target_options=(--cross-file "$sysroot/cross.ini")
}
