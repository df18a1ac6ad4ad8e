/*
 * Checked access to parsed JSON. A key that is null or absent gives the value for "unknown". So
 * does one of the wrong type, which also sets the error: check that once, after reading many.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#include <json.h>

/* An object, and the way to it, for messages. */
struct node {
    struct json_object *value; /* NULL if it is absent */
    const struct node *parent;
    const char *key; /* or NULL for an element of an array */
    size_t index;
    struct arena *arena;  /* for strings */
    struct error **error; /* the first */
};

/* Sets the error to "processes[0].KEY <what>". */
void field_fail(const struct node *node, const char *key, const char *what);
void field_require(const struct node *node, const char *key);
bool field_present(const struct node *node, const char *key);

/* It lasts as long as the JSON. */
const char *field_borrow_string(const struct node *node, const char *key);
bool field_bool(const struct node *node, const char *key, bool unknown);
uint64_t field_number(const struct node *node, const char *key, uint64_t largest);
/* A fraction, in hundredths. */
uint64_t field_percent(const struct node *node, const char *key);
uint64_t field_address(const struct node *node, const char *key);
/* Nanoseconds on the real-time clock, from RFC 3339. */
int64_t field_time(const struct node *node, const char *key);
/* An index into an array of that many, or -1. */
int field_index(const struct node *node, const char *key, size_t count);
/* The string's place in a list that ends with NULL, or `unknown`. */
int field_choice(const struct node *node, const char *key, const char *const *names, int unknown);
struct node field_object(const struct node *node, const char *key);
struct node field_array(const struct node *node, const char *key);

size_t array_length(const struct node *array);
/* Moves `element`, which starts as zeros, to the next object. False at the end or on an error. */
bool array_next(const struct node *array, struct node *element);
/* Never NULL. */
const char *array_string(const struct node *array, size_t index);
