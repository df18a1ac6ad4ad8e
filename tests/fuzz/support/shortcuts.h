/* Takes out of a dump what is slow, and is the same for every input or has its own harness. */
#pragma once

enum julia_globals {
    GLOBALS_LEARNED, /* sought, and remembered: for a subject that is unchanged */
    GLOBALS_RECALLED,
    GLOBALS_SOUGHT,
};

/* The search through thousands of bindings takes ten times as long as all the rest. */
extern enum julia_globals julia_globals;
