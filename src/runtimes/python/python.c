/* CPython's library, whose frames are not the user's. */
#include "runtimes/runtime.h"

const struct runtime python_runtime = {.info.modules =
                                           LIST("libpython3*.so*", "python3", "python3.[0-9]*"),
                                       .info.interpreters = LIST("_PyEval_EvalFrame*")};
