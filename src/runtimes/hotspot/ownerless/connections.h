/* HikariCP's pools of connections. */
#pragma once

#include "runtimes/hotspot/ownerless/survey.h"

/* Observes those for which threads wait while all connections are taken, and by whom. */
void java_observe_connections(struct java_survey *survey);
