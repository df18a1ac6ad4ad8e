#include "base/race_point.h"

#include "base/text.h"

#include <errno.h>
#include <stdlib.h>

void race_point(const char *name)
{
    const char *wanted = secure_getenv("STACKDUMP_RACE_POINT");
    if (!wanted || !starts_with(wanted, name) || wanted[strlen(name)] != ':')
        return;
    int socket = (int)strtol(wanted + strlen(name) + 1, NULL, 10);
    char byte = 0;
    if (write(socket, &byte, 1) == 1)
        TEMP_FAILURE_RETRY(read(socket, &byte, 1));
}
