#include "cli/footprint.h"

#include "base/file.h"
#include "base/guard.h"
#include "base/headroom.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#define DESCRIPTORS_NEEDED 20
#define OOM_SCORE_FILE "/proc/self/oom_score_adj"
#define THREAD_STACK_SIZE (512 * KIB)
/* The limit counts address space, of which some is never touched: stacks, and room for threads. */
#define UNTOUCHED_DATA (4 * MIB)

static struct {
    bool is_restricted;
    char oom_score[16];
    struct rlimit data;
} inherited;

static void set_oom_score(const char *score)
{
    AUTO_CLOSE int fd = open(OOM_SCORE_FILE, O_WRONLY | O_CLOEXEC);
    file_write_all(fd, score, strlen(score));
}

static uint64_t data_size(void)
{
    AUTO_TEXT struct text status = {0};
    file_read(AT_FDCWD, "/proc/self/status", MIB, &status);
    const char *line = strstr(text_string(&status), "\nVmData:");
    return line ? strtoull(line + strlen("\nVmData:"), NULL, 10) * KIB : 0;
}

static void use_small_thread_stacks(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

/* Half is for the heap. The copied stacks are shared memory, and have a share of their own. */
static void limit_memory(void)
{
    size_t allowance = headroom_now() / 2;
    struct rlimit data = inherited.data;
    uint64_t most = data_size() + allowance + UNTOUCHED_DATA;
    data.rlim_cur = MIN(data.rlim_cur, most);
    setrlimit(RLIMIT_DATA, &data);
    // Debug information is given up while there is still room to finish the report.
    guard_limit_growth(allowance / 4 * 3);
    use_small_thread_stacks();
}

static struct error *too_few_descriptors(size_t free_count)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return error_new(
        ERROR_FAILED,
        "a dump needs %d file descriptors, but the limit on open files (RLIMIT_NOFILE) "
        "is %llu and leaves %zu; raise it with ulimit -n",
        DESCRIPTORS_NEEDED, (unsigned long long)limit.rlim_cur, free_count);
}

struct error *footprint_restrict(void)
{
    size_t free_count = file_free_descriptors(DESCRIPTORS_NEEDED);
    if (free_count < DESCRIPTORS_NEEDED)
        return too_few_descriptors(free_count);
    if (!inherited.is_restricted) {
        file_read_short(AT_FDCWD, OOM_SCORE_FILE, inherited.oom_score, sizeof(inherited.oom_score));
        getrlimit(RLIMIT_DATA, &inherited.data);
    }
    inherited.is_restricted = true;
    set_oom_score("1000");
    limit_memory();
    return NULL;
}

void footprint_relax(void)
{
    if (!inherited.is_restricted)
        return;
    set_oom_score(inherited.oom_score);
    setrlimit(RLIMIT_DATA, &inherited.data);
    inherited.is_restricted = false;
}
