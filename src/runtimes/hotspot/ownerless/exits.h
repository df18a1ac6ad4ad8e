/* A JVM that cannot exit. */
#pragma once

#include "runtimes/hotspot/ownerless/survey.h"

void java_observe_exit(struct java_survey *survey);
