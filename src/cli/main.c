#include "base/text.h"
#include "cli/commands.h"
#include "cli/compat/compat.h"
#include "cli/messages.h"
#include "cli/startup.h"

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"dump", command_dump},
    {"run", command_run},
    {"show", command_show},
    {"watch", command_watch},
};

int main(int argc, char **argv)
{
    startup_prepare();
    exit_when_out_of_memory(EXIT_NO_REPORT);
    int status;
    if (compat_run(argc, argv, &status))
        return status;
    for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(commands); i++)
        if (same_string(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    return command_dump(argc, argv);
}
