/* The names that say nothing about a user, and so survive --redact. NULL is never one. */
#pragma once

#include <stdbool.h>

/* By its name alone: where a library is installed does not say whose it is. */
bool is_system_module(const char *path);
/* What every program has, though it lies in the user's own module. */
bool is_public_function(const char *function);
/* A fiber's runtime, or a frame's origin. */
bool is_public_runtime(const char *name);
bool is_public_wait_kind(const char *kind);
/* What a wait is for. */
bool is_public_object(const char *name);
