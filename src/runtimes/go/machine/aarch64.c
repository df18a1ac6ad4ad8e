#include "runtimes/go/machine/abi.h"

const struct go_abi go_abi_aarch64 = {
    .first_argument = AARCH64_X0,
    .closure = 26,
    .cgo_goroutine_at = 0,
    .cgo_depth_at = 8,
    .earlier_callback_at = 16,
    .injected_room = 16,
    .largest_bare_frame = 24,
    .own_frame = "crosscall2",
    .widest_cache_line = 128,
};
