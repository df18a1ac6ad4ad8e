/* Why a process is stopped. */
#pragma once

#include "diagnose/waits/scene.h"

/* Marks the report's process if it is stopped by job control, with the signal and the terminal. */
void describe_job_control(struct scene *scene);
