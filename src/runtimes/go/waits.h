/* Gives the listed goroutines' waits their objects, and the probable holders of locks. */
#pragma once

#include "runtimes/go/awaited.h"

void go_describe_waits(struct go_listing *listing);
