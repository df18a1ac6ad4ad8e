/* Prologues and epilogues that the CFI leaves out, where calls push nothing. */
#pragma once

#include "unwind/walk.h"

/*
 * For an interrupted instruction. Before version 15, LLVM's CFI here describes only a function's
 * body. Within its prologue or an epilogue, this replaces the rule by what the code says.
 */
void mend_rule_outside_body(struct unwinder *unwinder, uint64_t pc, struct unwind_rule *rule);
