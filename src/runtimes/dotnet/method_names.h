/* From a MethodDesc to its name: the RuntimeTypeSystem, Loader and EcmaMetadata contracts. */
#pragma once

#include "base/arena.h"
#include "base/hash_map.h"
#include "runtimes/dotnet/contracts.h"

/* All zeros is an empty one. */
struct clr_assemblies {
    struct hash_map by_module;
    struct arena arena;
};

struct clr_method_name {
    const char *function; /* Namespace.Type.Method, or NULL */
    const char *assembly; /* or NULL */
    bool is_stub;         /* the runtime wrote it, and its own stack traces hide it */
    bool damaged;         /* it should have had a name */
    uint64_t image;       /* where its assembly is loaded, or 0 */
};

/* The strings are in arena. */
struct clr_method_name clr_name_method(const struct remote *clr, struct clr_assemblies *assemblies,
                                       uint64_t method, struct arena *arena);
void clr_assemblies_free(struct clr_assemblies *assemblies);
