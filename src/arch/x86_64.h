/* The parts of the x86-64 table that have files of their own. arch.h has their contracts. */
#pragma once

#include "arch/arch.h"

bool x86_64_is_sigreturn(struct span code);
struct call_site x86_64_call_before(struct span code);
struct call_site x86_64_stub_jump(struct span code);
unsigned x86_64_stub_depth(struct span code, uint64_t pc);
enum clone_position x86_64_clone_position(struct span code, uint64_t pc);
bool x86_64_decode(struct span code, uint64_t address, struct instruction *instruction);
