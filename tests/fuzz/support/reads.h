/* Learns which bytes of a subject a dump reads, so that changes go where they matter. */
#pragma once

#include "subjects.h"

/* The reads of one place in the code. Their bytes are the subject's own, and can be written to. */
struct reader {
    VECTOR(struct span) reads;
};

struct readers {
    VECTOR(struct reader) list;
};

/* Dumps the subject once, unchanged. The threads' registers count as some more readers. */
void readers_learn(struct readers *readers, struct subject *subject);
