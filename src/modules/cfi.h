/* Call frame information as unwind rules. Addresses are virtual addresses of the file. */
#pragma once

#include "modules/code_source.h"
#include "modules/elf_file.h"

/*
 * cfi may be NULL. The expression of a saved register starts with DW_OP_call_frame_cfa, and none
 * ends with DW_OP_stack_value.
 */
bool cfi_rule(Dwarf_CFI *cfi, const struct arch *arch, uint64_t address, struct arena *arena,
              struct unwind_rule *rule);
/* The code that the FDE around address covers, by the search table of .eh_frame_hdr. */
bool cfi_function_bounds(const struct elf_file *file, uint64_t address, uint64_t *start,
                         uint64_t *size);
/* The code that would clean up if the call at address threw or panicked; or 0. */
uint64_t cfi_landing_pad(const struct elf_file *file, uint64_t address);
