/* DWARF's expressions, as call frame information and the locations of variables have them. */
#pragma once

#include "modules/code_source.h"

enum supplied { SUPPLIED_NOTHING, SUPPLIED_NEW, SUPPLIED_CHANGED };

/* The frame in which an expression runs. */
struct expression_host {
    bool (*read_register)(struct expression_host *host, unsigned number, uint64_t *value);
    bool (*read_memory)(struct expression_host *host, uint64_t address, size_t size,
                        uint64_t *value);
    /* Does any other operation. `value` comes as the top of the stack, to change or to cover. */
    enum supplied (*supply)(struct expression_host *host, const Dwarf_Op *op, uint64_t *value);
};

/* `first` starts on the stack, unless it is NULL. STEP_NO_RULE if it is malformed or lacks a value.
 */
enum step expression_run(struct expression_host *host, const Dwarf_Op *ops, size_t count,
                         const uint64_t *first, uint64_t *value);

struct walk;

/*
 * The value of a rule's expression in a frame. cfa is NULL while the CFA itself is computed. The
 * walk names a register that is missing.
 */
enum step expression_evaluate(struct walk *walk, const struct location *location,
                              const struct registers *registers, const uint64_t *cfa,
                              uint64_t *value);
