#include "runtimes/go/machine/abi.h"

const struct go_abi go_abi_x86_64 = {
    .first_argument = X86_64_RAX,
    .closure = X86_64_RDX,
    .cgo_goroutine_at = 8,
    .cgo_depth_at = 0,
    .earlier_callback_at = 0,
    .largest_bare_frame = 8,
    .widest_cache_line = 64,
};
