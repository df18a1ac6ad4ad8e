/* From a place in Ruby's bytecode to its line. */
#pragma once

#include "remote/record.h"

/* Of the instruction that starts at pc, or of the one that ends there. 0 if the body has none. */
unsigned ruby_line(const struct remote *remote, uint64_t body, uint64_t pc, bool ends_there);
