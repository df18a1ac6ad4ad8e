#include "target/proc_root.h"

#include "base/alloc.h"
#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>

enum ownership { NOT_ASKED, OURS, FOREIGN, ABSENT };

static ino_t namespace_at(int directory, const char *link)
{
    struct stat namespace;
    return fstatat(directory, link, &namespace, 0) == 0 ? namespace.st_ino : 0;
}

bool is_other_pid_namespace(int directory, const char *link)
{
    ino_t theirs = namespace_at(directory, link),
          ours = namespace_at(AT_FDCWD, "/proc/self/ns/pid");
    if (!theirs || theirs == ours)
        return false;
    // gVisor makes up a number for each link.
    AUTO_FREE(char) own_thread = xasprintf("/proc/self/task/%d/ns/pid", gettid());
    return ours == namespace_at(AT_FDCWD, own_thread);
}

/* It lists our ID in each namespace from that of /proc down to our own. */
static bool has_outer_ids(void)
{
    AUTO_TEXT struct text status = {0};
    file_read(AT_FDCWD, "/proc/self/status", MIB, &status);
    const char *ids = strstr(text_string(&status), "\nNSpid:\t");
    if (ids) {
        ids += strlen("\nNSpid:\t");
        return ids[strcspn(ids, "\t\n")] == '\t';
    }
    return is_other_pid_namespace(AT_FDCWD, "/proc/1/ns/pid");
}

static enum ownership ownership(void)
{
    static enum ownership known;
    char self[16] = "";
    if (known != NOT_ASKED)
        return known;
    if (readlink("/proc/self", self, sizeof(self) - 1) < 0)
        known =
            access("/proc/version", F_OK) == 0 || access("/proc/1", F_OK) == 0 ? FOREIGN : ABSENT;
    else
        known = strtol(self, NULL, 10) == getpid() && !has_outer_ids() ? OURS : FOREIGN;
    return known;
}

struct error *proc_root_check(void)
{
    if (ownership() == ABSENT)
        return error_new(ERROR_FAILED, "/proc is not mounted for this PID namespace; mount it "
                                       "with `mount -t proc proc /proc`");
    if (ownership() == FOREIGN)
        return error_new(ERROR_FAILED,
                         "/proc belongs to another PID namespace, so its IDs name other processes; "
                         "give nsenter both -p and -m, or neither, or run stackdump under "
                         "`unshare --mount-proc`");
    return NULL;
}

int proc_root_open(void)
{
    return ownership() == OURS ? open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

bool proc_sees_all_processes(void)
{
    enum { INITIAL_PID_NAMESPACE = 0xeffffffcU };
    return namespace_at(AT_FDCWD, "/proc/self/ns/pid") == INITIAL_PID_NAMESPACE &&
           !proc_hides_others();
}

bool proc_hides_others(void)
{
    return access("/proc/1", F_OK) != 0;
}
