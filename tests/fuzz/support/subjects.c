#include "subjects.h"

#include "base/clock.h"
#include "fuzz.h"

#include <glob.h>
#include <sys/mman.h>
#include <unistd.h>

static void make_writable(struct span file)
{
    REQUIRE(!file.size || mprotect((void *)file.bytes, file.size, PROT_READ | PROT_WRITE) == 0);
}

void subjects_open(void (*adopt)(struct subject *subject))
{
    glob_t found;
    REQUIRE(glob("*.core", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct subject *subject = xcalloc(1, sizeof(*subject));
        // The files of another machine's core are under this name.
        struct core_request request = {found.gl_pathv[i], .directories = "root"};
        REQUIRE(!target_open_core(&subject->target, &request));
        make_writable(subject->target.core->file);
        VECTOR_EACH (file, &subject->target.core->files)
            make_writable(file->bytes);
        adopt(subject);
    }
    globfree(&found);
}

void subject_dump(struct subject *subject, enum fiber_mode mode, struct report *report)
{
    struct dump_options options = {.runtimes.fibers = mode, .args = access("with-args", F_OK) == 0};
    struct process_job job = {
        &options, NO_DEADLINE, &subject->target, &subject->cache, diagnosis_new(NO_DEADLINE, false),
        report};
    REQUIRE(!dump_process(&job) && report->processes.count == 1);
    diagnosis_finish(job.diagnosis, report);
    diagnosis_free(job.diagnosis);
}
