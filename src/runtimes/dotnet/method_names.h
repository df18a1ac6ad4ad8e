/* The names of methods, types and fields: the RuntimeTypeSystem, Loader and EcmaMetadata contracts.
 */
#pragma once

#include "base/arena.h"
#include "base/hash_map.h"
#include "base/key_map.h"
#include "runtimes/dotnet/code_map.h"
#include "runtimes/dotnet/pdb.h"

/* All zeros is an empty one. */
struct clr_assemblies {
    struct hash_map by_module;
    struct key_map field_offsets;
    VECTOR(struct pdb *) pdbs;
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
/* Sets the file and line of an address in that code, if a PDB has them. */
void clr_find_line(struct process *process, const struct remote *clr,
                   struct clr_assemblies *assemblies, const struct clr_code *code, uint64_t address,
                   struct arena *arena, struct code_name *name);
/* The async method whose state machine has this type, at the await with this number. */
struct logical_frame clr_place_of_await(struct process *process, const struct remote *clr,
                                        struct clr_assemblies *assemblies, uint64_t machine,
                                        uint32_t state);
/* The one form that all instances of a generic type with classes for arguments share. */
uint64_t clr_canonical_type(const struct remote *clr, uint64_t type);
/* Of a MethodTable; or NULL. */
const char *clr_name_type(const struct remote *clr, struct clr_assemblies *assemblies,
                          uint64_t type, struct arena *arena);
/* Of a field that the type itself declares, from the start of an object or of a boxed value; or 0.
 */
uint32_t clr_field_offset(const struct remote *clr, struct clr_assemblies *assemblies,
                          uint64_t type, const char *wanted);
void clr_assemblies_free(struct clr_assemblies *assemblies);
