/* The variables that DWARF gives a frame. What is here needs the guard of the frame's module. */
#pragma once

#include "base/key_map.h"
#include "base/text.h"
#include "modules/module_set.h"
#include "unwind/unwinder.h"
#include "values/types.h"

/* Set the first five, and leave the rest zero. The unwinder must have kept registers. */
struct value_reader {
    const struct module_set *modules;
    struct unwinder *unwinder;
    struct memory *live; /* for what the stacks' copy lacks */
    bool wants_locals;
    struct arena
        *names; /* for the names and values of variables, if they must outlast the reader */
    struct hash_map places, shapes, texts;
    struct key_map call_sites, descriptions;
    struct text scratch;
    struct arena arena;
};

struct expression {
    Dwarf_Attribute attribute; /* that it is from */
    Dwarf_Op *ops;
    size_t count;
};

struct variable {
    const char *name;
    Dwarf_Die type;
    unsigned depth; /* 0 in the function itself, 1 in a call that is inlined into that, and so on */
    bool is_parameter;
    bool is_constant;           /* then the attribute is its value */
    struct expression location; /* at this address; empty if it has none */
};

/* What all frames at one address share. */
struct frame_place {
    struct module *module;
    Dwarf_Die function;
    unsigned call_count; /* the function and its inlined calls */
    struct expression frame_base;
    const struct variable *variables;
    size_t variable_count;
};

struct frame_view {
    struct value_reader *reader;
    const struct trace *trace;
    size_t index;
    struct memory *stack;
};

/* Calls `work` under the guard, unless the frame has no DWARF or was reached by a guess. */
void frame_visit(const struct frame_view *view,
                 void (*work)(void *argument, const struct frame_view *view,
                              const struct frame_place *place),
                 void *argument);
/* The same place, for work that is under a guard already; or NULL. */
const struct frame_place *frame_place_of(const struct frame_view *view);
/* False at the outermost frame. */
bool frame_caller(const struct frame_view *view, struct frame_view *caller);
/* From the copy where it has the bytes, and else from the running process. */
bool frame_read(const struct frame_view *view, uint64_t address, void *buffer, size_t size);
void value_reader_free(struct value_reader *reader);
