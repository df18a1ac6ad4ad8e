/* The fields of the Java library's classes that tell about threads and locks. */
#pragma once

#include "runtimes/hotspot/classes.h"

enum java_field {
#define FIELD FIELD_NAME
#include "runtimes/hotspot/library_fields.def"
    JAVA_FIELD_COUNT,
};

/* A field whose class is not loaded has no class, and one that the class lacks has offset 0. */
struct java_library {
    struct {
        const struct java_class *class;
        uint32_t offset;
    } at[JAVA_FIELD_COUNT];
};

void java_library_find(struct jvm *jvm, struct java_library *library);
