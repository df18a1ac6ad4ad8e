/* A program that has finished, in a process that goes on. */
#pragma once

#include "diagnose/ownerless/inquiry.h"

void judge_exit(struct inquiry *inquiry, const struct observation *seen);
