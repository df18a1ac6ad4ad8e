/* What the JVM's own records call its code and classes. */
#pragma once

#include "runtimes/hotspot/layout.h"

/* "package.Class.method", in arena. NULL if the blob of the code cache holds no method. */
const char *hotspot_method_name(const struct remote *vm, uint64_t blob, struct arena *arena);

/* Whether the kind of a blob of the code cache matches one of these patterns. */
bool hotspot_blob_is(const struct remote *vm, uint64_t blob, const char *const *kinds);

/* Whether one of the classes that the JVM loads first, as "java/lang/X", has been initialized. */
bool hotspot_has_used_class(const struct remote *vm, const char *wanted);
