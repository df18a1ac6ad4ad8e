/* The JVM's collector and safepoints. */
#pragma once

#include "runtimes/hotspot/ownerless/survey.h"

/* Also reads the heap's use. */
void java_observe_stalls(struct java_survey *survey, bool is_collecting);
