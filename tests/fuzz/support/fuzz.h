/* What the harnesses share. Each defines LLVMFuzzerTestOneInput; docs/fuzzing.md lists them. */
#pragma once

#include "snapshot/memory.h"

#include <stdio.h>
#include <stdlib.h>

/* NOLINTBEGIN(readability-identifier-naming): libFuzzer's names */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
/* NOLINTEND(readability-identifier-naming) */

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
void fuzz_fail(const char *condition, const char *file, int line) __attribute__((noreturn));

/* Counts an input that got all the way through, so that a harness that went blind is noticed. */
void fuzz_understood(void);

/* The input as a target's memory at FUZZ_BASE. */
#define FUZZ_BASE UINT64_C(0x400000)

struct input_memory {
    struct memory memory;
    const uint8_t *data;
    size_t size;
};

struct input_memory fuzz_memory(const uint8_t *data, size_t size);

/* The path of a file that holds these bytes until the next call. It is always the same path. */
const char *fuzz_file(const uint8_t *data, size_t size);

/* Names a function that the linker's --wrap=NAME puts in the place of NAME. */
#define IN_PLACE_OF(name) __asm__("__wrap_" #name)
/* Declares such a function with NAME's type, and real_NAME. List NAME in meson.build. */
#define REPLACE(name, replacement)                                                                 \
    __typeof__(name) replacement IN_PLACE_OF(name), real_##name __asm__("__real_" #name)
