#include "modules/libc.h"

#include "base/text.h"

static const char *const main_files[] = {"libc.so*", "libc-2.*", "ld-musl-*", NULL};

bool is_libc_file(const char *path)
{
    const char *name = path ? path_basename(path) : NULL;
    return string_matches(name, main_files) || string_matches(name, LIST("libpthread[.-]*"));
}

bool is_glibc_loader(const char *path)
{
    return path && string_matches(path_basename(path), LIST("ld-linux*.so*", "ld-2.*.so"));
}

bool is_toolchain_file(const char *path)
{
    static const char *const names[] = {
        "\\[vdso]",      "linux-vdso.so*", "libm.so*",    "libm-2.*",   "libdl.so*",
        "libdl-2.*",     "librt.so*",      "librt-2.*",   "libc++.so*", "libc++abi.so*",
        "libgcc_s*.so*", "libstdc++.so*",  "libgomp.so*", NULL,
    };
    return is_libc_file(path) || is_glibc_loader(path) ||
           (path && string_matches(path_basename(path), names));
}

bool is_well_known_library(const char *path)
{
    static const char *const names[] = {
        "libjemalloc.so*",   "libtcmalloc*.so*",
        "libmimalloc.so*",   "libssl.so*",
        "libcrypto.so*",     "libz.so*",
        "libzstd.so*",       "liblzma.so*",
        "libsqlite3.so*",    "libpq.so*",
        "libcurl.so*",       "libuv.so*",
        "libevent-*.so*",    "libevent_core-*.so*",
        "libglib-2.0.so*",   "libgio-2.0.so*",
        "libQt[56]Core.so*", "libabsl_*.so*",
        "libboost_*.so*",    "libomp.so*",
        "libmpi.so*",        "libmpich.so*",
        "libopen-pal.so*",   "libpmix.so*",
        "libfuse3.so*",      "libsystemd.so*",
        "liburing.so*",      "libffi.so*",
        "libresolv.so*",     "libnss_files.so*",
        "libnss_dns.so*",    NULL,
    };
    return path && string_matches(path_basename(path), names);
}

struct module *module_set_libc(const struct module_set *modules)
{
    VECTOR_EACH (module, &modules->loaded)
        if (string_matches(path_basename((*module)->path), main_files))
            return *module;
    return NULL;
}

const char *libc_public_name(const char *function)
{
    const char *name = function ? function : "";
    name += strspn(name, "_");
    if (starts_with(name, "GI_"))
        name += 2 + strspn(name + 2, "_");
    return starts_with(name, "libc_") ? name + strlen("libc_") : name;
}
