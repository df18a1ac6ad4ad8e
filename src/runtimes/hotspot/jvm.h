/* One JVM, and its metadata: the classes, methods and code, none of which a collector moves. */
#pragma once

#include "remote/page_cache.h"
#include "runtimes/hotspot/layout.h"
#include "runtimes/hotspot/machine/abi.h"
#include "runtimes/runtime.h"

#define JVM_LABEL "jvm"
#define WORD 8

struct jvm {
    struct process *process;
    struct module *module;
    const struct hotspot_abi *abi;
    struct layout layout;
    struct page_cache cache; /* emptied after the release */
    struct remote vm;        /* through that */
    unsigned major;
    struct address_range interpreter;
    struct arena arena;
    struct hash_map classes, methods, places, jars;
    struct hash_map calls_on_new;   /* see java_calls_new_object */
    struct key_map field_offsets;   /* by class and name */
    const struct java_model *model; /* of its objects */
};

static inline bool jvm_has(const struct jvm *jvm, enum hotspot_field field)
{
    return layout_has(&jvm->layout, field);
}

static inline bool jvm_is_interpreter(const struct jvm *jvm, uint64_t pc)
{
    return pc >= jvm->interpreter.start && pc < jvm->interpreter.end;
}

/* A Symbol's text, in the JVM's arena; or NULL. */
const char *jvm_symbol(struct jvm *jvm, uint64_t symbol);
bool jvm_symbol_is(struct jvm *jvm, uint64_t symbol, const char *text);
/* The Symbol at an index of a constant pool. */
uint64_t jvm_pool_symbol(struct jvm *jvm, uint64_t pool, uint64_t index);

/* HotSpot's compressed integers. Once a read has failed, all give 0. */
struct jvm_stream {
    struct jvm *jvm;
    uint64_t at;
    bool has_failed;
};

uint8_t jvm_stream_byte(struct jvm_stream *stream);
uint32_t jvm_stream_unsigned(struct jvm_stream *stream);
int32_t jvm_stream_signed(struct jvm_stream *stream);
