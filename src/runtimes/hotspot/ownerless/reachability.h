/* The threads that wait on an object which no thread that can still run is able to reach. */
#pragma once

#include "runtimes/hotspot/ownerless/survey.h"

/* Call it after java_observe_executors: it proves of a full pool that it will never go on. */
void java_observe_abandoned_waits(struct java_survey *survey);
