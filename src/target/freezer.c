#include "target/freezer.h"

#include "base/cgroup.h"
#include "target/proc.h"

/* Version 2 shows the request only on the group that it was made for. */
static bool is_frozen_in_unified(struct cgroup_place *group)
{
    char state[16];
    do {
        if (cgroup_read(group, "cgroup.freeze", state, sizeof(state)) && state[0] == '1')
            return true;
    } while (cgroup_ascend(group));
    return false;
}

bool is_frozen(int task_dir, pid_t tid)
{
    char membership[4 * KIB], text[64];
    struct cgroup_place group;
    proc_read_short(task_dir, tid, "cgroup", membership, sizeof(membership));
    if (cgroup_find(membership, "freezer", &group) &&
        cgroup_read(&group, "freezer.state", text, sizeof(text)) && !starts_with(text, "THAWED"))
        return true;
    if (cgroup_find(membership, NULL, &group) && is_frozen_in_unified(&group))
        return true;
    // For a group that we cannot see. Nothing but the freezer sleeps in get_signal itself.
    proc_read_short(task_dir, tid, "wchan", text, sizeof(text));
    return starts_with(text, "do_freezer_trap") || starts_with(text, "get_signal") ||
           starts_with(text, "__refrigerator");
}
