/* host MODE LIBRARY: loads library.c in some unusual way, and sleeps in a call through it. */
#include "target.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>

static volatile int keep_going = 1;

static FRAME void park(void)
{
    say_ready();
    while (keep_going)
        pause();
}

static void on_fault(int number)
{
    park();
    keep_going = number;
}

/* The only way to stay in the vDSO: a fault in it whose handler does not return. */
static FRAME void fault_in_vdso(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, NULL);
    keep_going = (int)time((time_t *)8);
}

static size_t size_of(int fd)
{
    struct stat status;
    CHECK(fstat(fd, &status) == 0);
    return (size_t)status.st_size;
}

static const char *copy_to_memfd(int fd)
{
    static char path[64];
    int copy = memfd_create("in memory", 0);
    CHECK(sendfile(copy, fd, NULL, size_of(fd)) == (ssize_t)size_of(fd));
    snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
    return path;
}

/* As programs do that want their code on huge pages. */
static int move_text(struct dl_phdr_info *object, size_t info_size, void *path)
{
    (void)info_size;
    for (int i = 0; i < object->dlpi_phnum && strcmp(object->dlpi_name, path) == 0; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        size_t slack = segment->p_vaddr % (size_t)getpagesize(), size = segment->p_memsz + slack;
        char *text = (char *)object->dlpi_addr + segment->p_vaddr - slack;
        char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(copy != MAP_FAILED);
        memcpy(copy, text, size);
        CHECK(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0);
        CHECK(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, text) == text);
    }
    return 0;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    const char *mode = argv[1];
    int fd = open(argv[2], O_RDONLY);
    int data = strcmp(mode, "data") == 0;
    // The kernel puts each mapping just below the last, so these end up on both sides of it.
    CHECK(!data || mmap(NULL, size_of(fd), PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    void *library = dlopen(strcmp(mode, "memfd") == 0 ? copy_to_memfd(fd) : argv[2], RTLD_NOW);
    CHECK(!data || mmap(NULL, size_of(fd), PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    CHECK(library);
    if (strcmp(mode, "moved") == 0)
        dl_iterate_phdr(move_text, argv[2]);

    void (*entry)(void (*)(void)) = (void (*)(void (*)(void)))dlsym(library, "library_entry");
    entry(strcmp(mode, "vdso") == 0 ? fault_in_vdso : park);
    return keep_going;
}
