/* The parts of the AArch64 table that have files of their own. arch.h has their contracts. */
#pragma once

#include "arch/arch.h"

#define AARCH64_INSTRUCTION 4

/* 0, which is no instruction, outside the code. */
uint32_t aarch64_word_at(struct span code, uint64_t address);
bool aarch64_decode(struct span code, uint64_t address, struct instruction *instruction);
