/* Hangs on the locks inside glibc: the loader's, malloc's and stdio's. */
#include "scene.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static sem_t holds;
static volatile pid_t loader_tid;

static int is_in_futex(pid_t tid)
{
    char path[64], text[16] = "";
    snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", tid);
    int fd = open(path, O_RDONLY);
    ssize_t length = read(fd, text, sizeof(text) - 1);
    close(fd);
    return length > 0 && strtol(text, NULL, 10) == SYS_futex;
}

static FRAME void *load_plugin(void *unused)
{
    loader_tid = gettid();
    CHECK(dlopen(variant, RTLD_NOW));
    return unused;
}

static FRAME int name_module(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)size, (void)unused;
    start_thread("loader", load_plugin, NULL);
    while (!loader_tid || !is_in_futex(loader_tid))
        usleep(1000);
    say_ready();
    Dl_info info;
    return !dladdr(&holds, &info);
}

static void *list_modules(void *unused)
{
    dl_iterate_phdr(name_module, NULL);
    return unused;
}

static void loader(void)
{
    start_thread("profiler", list_modules, NULL);
    rest();
}

static void constructor(void)
{
    say_ready();
    load_plugin(NULL);
}

static FRAME void *allocate(void *unused)
{
    void *volatile block = malloc(20000);
    free(block);
    return unused;
}

static char *volatile guarded_page;

static FRAME void park(int signal_number)
{
    (void)signal_number;
    mprotect(guarded_page, 4096, PROT_READ | PROT_WRITE);
    sem_post(&holds);
    if (variant_is("reenters"))
        allocate(NULL);
    for (;;)
        pause();
}

/* A fault stands in for the sampler's signal, so that it is sure to come inside the lock. */
static FRAME void *fill_cache(void *unused)
{
    allocate(NULL);
    char *volatile last = malloc(30000);
    guarded_page = (char *)((uintptr_t)(last + 30000 + 20016) & ~(uintptr_t)4095);
    CHECK(mprotect(guarded_page, 4096, PROT_NONE) == 0);
    void *volatile block = malloc(20000);
    CHECK(!block);
    return unused;
}

static void *sample(void *unused)
{
    allocate(NULL);
    sem_t *turns = unused;
    sem_post(turns);
    await(&holds);
    say_ready();
    allocate(NULL);
    return NULL;
}

/* Run with MALLOC_ARENA_MAX=1. */
static void malloc_lock(void)
{
    static char output[256];
    static sem_t started;
    setvbuf(stdout, output, _IOFBF, sizeof(output));
    handle(SIGSEGV, park);
    start_thread("sampler", sample, &started);
    await(&started);
    prctl(PR_SET_NAME, "worker");
    fill_cache(NULL);
}

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static FRAME void *log_line(void *unused)
{
    flockfile(stderr);
    sem_post(&holds);
    if (!variant_is("exits"))
        pthread_mutex_lock(&log_lock);
    KEEP_FRAME();
    return unused;
}

static void stdio_lock(void)
{
    pthread_mutex_lock(&log_lock);
    pthread_t logger = start_thread("logger", log_line, NULL);
    await(&holds);
    if (variant_is("exits"))
        pthread_join(logger, NULL);
    say_ready();
    fputs("never written\n", stderr);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"loader", loader},
                                          {"constructor", constructor},
                                          {"malloc", malloc_lock},
                                          {"stdio", stdio_lock},
                                          {NULL}};
    return play_scene(scenes, argc, argv);
}
