/* allowing CALLS COMMAND...: any other system call kills, as under systemd's SystemCallFilter=. */
#include "target.h"

#include <seccomp.h>
#include <string.h>

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    for (const char *name; (name = strsep(&argv[1], " "));)
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0);
    CHECK(seccomp_load(filter) == 0);
    execvp(argv[2], argv + 2);
    return 127;
}
