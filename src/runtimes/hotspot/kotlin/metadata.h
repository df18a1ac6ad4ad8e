/* What Kotlin's compiler records of a suspending function, in its continuation's class. */
#pragma once

#include "runtimes/hotspot/classes.h"

/* Where it waits after `label` suspension points. Without the record it has the class's name. */
struct logical_frame kotlin_place(struct jvm *jvm, const struct java_class *class, uint32_t label);
