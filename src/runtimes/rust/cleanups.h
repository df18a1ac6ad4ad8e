/*
 * An optimizer leaves no trace of a guard in DWARF. But each call has code that would drop the live
 * guards on a panic, and following that code shows which locks it would release.
 */
#pragma once

#include "runtimes/rust/guards.h"

/* Appends the guards in the view's trace. False if it lacked a register that it needed. */
bool rust_find_cleanups(struct frame_view view, size_t thread, struct rust_guards *guards);
