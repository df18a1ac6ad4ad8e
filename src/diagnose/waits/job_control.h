/* Why a process is stopped. */
#pragma once

#include "diagnose/waits/process_dump.h"

/* Marks the report's process if it is stopped by job control, with the signal and the terminal. */
void describe_job_control(struct process_dump *dump);
