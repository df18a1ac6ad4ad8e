#include "runtimes/hotspot/layout.h"

#include "runtimes/hotspot/vm_structs.h"

#define ANY FEATURE_NONE
#define METHODS FEATURE_METHODS
#define SCOPES FEATURE_SCOPES
#define THREADS FEATURE_THREADS
#define OBJECTS FEATURE_OBJECTS

static const struct field fields[HOTSPOT_FIELD_COUNT] = {
#define FIELD FIELD_ROW
#include "runtimes/hotspot/vm_fields.def"
};

bool hotspot_layout_read(struct module *jvm, struct memory *memory, struct layout *layout)
{
    return layout_from_vm_structs(layout, fields, ARRAY_SIZE(fields), jvm, memory);
}
