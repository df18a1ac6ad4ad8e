/*
 * The JVM's generated code. By default its compiled methods use the frame pointer as any
 * other register, but the code cache records the size of each one's frame.
 */
#pragma once

#include "runtimes/hotspot/jvm.h"

/* The blob of code that holds an address, or 0. */
uint64_t jvm_blob_at(struct jvm *jvm, uint64_t address);
/* "nmethod" or a stub's name, in the JVM's arena; or NULL. */
const char *jvm_blob_kind(struct jvm *jvm, uint64_t blob);
uint64_t jvm_blob_code(struct jvm *jvm, uint64_t blob);
/* In bytes, with the return address. 0 if it has no fixed size. */
uint64_t jvm_blob_frame_size(struct jvm *jvm, uint64_t blob);
bool jvm_unwind_rule(struct jvm *jvm, uint64_t address, bool exact_pc, struct arena *arena,
                     struct unwind_rule *rule);
