/* Sums up a live process's descriptors: see report/traffic.h. */
#pragma once

#include "diagnose/waits/process_dump.h"

/* Call it once the waits are described. */
void read_traffic(struct process_dump *dump);
