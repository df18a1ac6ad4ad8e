#include "fuzz.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t understood;

void fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

void fuzz_understood(void)
{
    understood++;
}

__attribute__((destructor)) static void print_understood(void)
{
    // dprintf allocates, and this may have interrupted the allocator.
    char line[64];
    int length = snprintf(line, sizeof(line), "\nstat::understood: %zu\n", understood);
    REQUIRE(write(STDERR_FILENO, line, (size_t)length) == length);
}

/* libFuzzer ends at SIGUSR1 once the current input is done, and runs no destructors then. */
static void finish(int number)
{
    (void)number;
    print_understood();
    raise(SIGUSR1);
}

/* scripts/fuzz limits the CPU time: libFuzzer's own limit counts time spent waiting for a core. */
__attribute__((constructor)) static void finish_at_cpu_limit(void)
{
    sigaction(SIGXCPU, &(struct sigaction){.sa_handler = finish, .sa_flags = SA_RESTART}, NULL);
}

static size_t read_input(struct memory *self, uint64_t address, void *buffer, size_t size)
{
    const struct input_memory *input = CONTAINER_OF(self, struct input_memory, memory);
    uint64_t offset = address - FUZZ_BASE;
    if (offset >= input->size)
        return 0;
    size = MIN(size, input->size - offset);
    memcpy(buffer, input->data + offset, size);
    return size;
}

struct input_memory fuzz_memory(const uint8_t *data, size_t size)
{
    return (struct input_memory){{read_input}, data, size};
}

const char *fuzz_file(const uint8_t *data, size_t size)
{
    static int fd = -1;
    static char path[32];
    if (fd < 0) {
        fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    }
    REQUIRE(pwrite(fd, data, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    return path;
}
