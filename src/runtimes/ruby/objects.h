/* Ruby's strings, symbols and wrapped structs. */
#pragma once

#include "remote/record.h"
#include "runtimes/ruby/layout.h"

enum ruby_type {
    RUBY_STRING = 5,
    RUBY_ARRAY = 7,
    RUBY_DATA = 12,
    RUBY_INTERNAL = 26,
    RUBY_MOVED = 30
};

/* 0 for a value that is no object, such as nil or an integer. */
unsigned ruby_type_of(const struct remote *remote, uint64_t value);
/* Where compaction has just put an object, or else the value itself. */
uint64_t ruby_follow(const struct remote *remote, uint64_t value);
/* In arena, or NULL if it is no string. */
const char *ruby_string(const struct remote *remote, uint64_t value, struct arena *arena);
/* The index is not checked. 0 if it is no array. */
uint64_t ruby_item(const struct remote *remote, uint64_t array, uint64_t index);
#define RUBY_TYPE_NAME_SIZE 32
/* The name of the C type that an object wraps, which is put in `name`; or NULL. */
const char *ruby_wrapped_type(const struct remote *remote, uint64_t value,
                              char name[RUBY_TYPE_NAME_SIZE]);
/* The struct that an object wraps, if its C type has this name; or 0. */
uint64_t ruby_wrapped(const struct remote *remote, uint64_t value, const char *type);
/* The address of the word that points to the table of symbols, or 0. */
uint64_t ruby_find_symbols(const struct remote *remote, struct module *module);
/* The string of an ID, or 0. */
uint64_t ruby_name_of_id(const struct remote *remote, uint64_t symbols, uint64_t id);
