/* The fields of the JVM's own structs. */
#pragma once

#include "modules/module.h"
#include "remote/record.h"

/* Without FEATURE_BASIC its code cannot be walked. */
enum hotspot_feature { FEATURE_METHODS = 1, FEATURE_SCOPES, FEATURE_THREADS, FEATURE_OBJECTS };

enum hotspot_field {
#define FIELD FIELD_NAME
#include "runtimes/hotspot/vm_fields.def"
    HOTSPOT_FIELD_COUNT,
};

/* False if the code cache is laid out in a way that is not known. */
bool hotspot_layout_read(struct module *jvm, struct memory *memory, struct layout *layout);
