#include "target/selection.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/hash_map.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>

/* The kernel cuts a process's name to this. */
#define NAME_LENGTH 15

static bool has_name(int proc, pid_t pid, const struct proc_stat *stat, const char *name)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof(link), "%d/exe", pid);
    if (readlinkat(proc, link, path, sizeof(path) - 1) > 0 && ends_with(path, " (deleted)"))
        path[strlen(path) - strlen(" (deleted)")] = '\0';
    if (same_string(stat->name, name) || same_string(path_basename(path), name))
        return true;
    // A script with a long name has all of it only among its arguments.
    char words[KIB] = "";
    if (strlen(stat->name) != NAME_LENGTH || !starts_with(name, stat->name) ||
        !proc_read_short(proc, pid, "cmdline", words, sizeof(words) - 1))
        return false;
    return same_string(path_basename(words), name) ||
           same_string(path_basename(words + strlen(words) + 1), name);
}

/* Each line is ID:CONTROLLERS:PATH. A unit's name may stand anywhere in the path. */
static bool is_in_group(int proc, pid_t pid, const char *group, bool is_unit)
{
    char lines[4 * KIB], *rest = lines;
    proc_read_short(proc, pid, "cgroup", lines, sizeof(lines));
    size_t length = strlen(group);
    for (char *line; (line = strsep(&rest, "\n")) && (line = strchr(line, '/'));)
        for (const char *at = line; (at = strstr(at, group)) && (is_unit || at == line); at++)
            if (!at[length] || at[length] == '/' || !length)
                return true;
    return false;
}

/* False if it is no directory of a cgroup file system. */
static bool read_directory(const char *path, struct hash_map *members)
{
    bool is_group = false;
    FTS *tree = fts_open((char *[]){(char *)path, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        AUTO_FREE char *list = xasprintf("%s/cgroup.procs", entry->fts_path);
        AUTO_TEXT struct text text = {0};
        if (entry->fts_info != FTS_D)
            continue;
        if (access(list, F_OK) != 0)
            fts_set(tree, entry, FTS_SKIP);
        else
            is_group = true;
        file_read(AT_FDCWD, list, 64 * MIB, &text);
        for (char *rest = text.bytes, *line; (line = strsep(&rest, "\n"));)
            hash_map_put(members, strtoull(line, NULL, 10), 1);
    }
    if (tree)
        fts_close(tree);
    return is_group;
}

static char *group_of(struct selector selector)
{
    const char *value = selector.value;
    bool has_type =
        string_matches(value, LIST("*.service", "*.scope", "*.slice", "*.socket", "*.mount"));
    char *group = xasprintf("%s%s%s", *value == '/' ? "" : "/", value,
                            selector.kind == SELECT_UNIT && !has_type ? ".service" : "");
    for (size_t length = strlen(group); length && group[length - 1] == '/';)
        group[--length] = '\0';
    return group;
}

struct error *select_processes(struct selector selector, struct tids *pids)
{
    static const char *const wording[] = {[SELECT_NAME] = "is named",
                                          [SELECT_CGROUP] = "is in the cgroup",
                                          [SELECT_UNIT] = "is in the unit"};
    AUTO_CLOSE int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_VECTOR struct tids everyone = {0};
    AUTO_FREE char *group = group_of(selector);
    struct hash_map members = {0};
    bool is_directory = selector.kind == SELECT_CGROUP && read_directory(selector.value, &members);
    size_t before = pids->list.count;
    proc_list(proc, &everyone);
    VECTOR_EACH (pid, &everyone.list) {
        struct proc_stat stat;
        if (*pid == getpid() || !proc_read_stat(proc, *pid, &stat) ||
            stat.flags & PROC_FLAG_KERNEL_THREAD ||
            (proc_thread_state(stat.state) == THREAD_ZOMBIE && stat.thread_count <= 1))
            continue;
        if (selector.kind == SELECT_NAME ? has_name(proc, *pid, &stat, selector.value)
            : is_directory               ? hash_map_find(&members, (uint64_t)*pid) != NULL
                           : is_in_group(proc, *pid, group, selector.kind == SELECT_UNIT))
            vector_push(&pids->list, *pid);
    }
    hash_map_free(&members);
    if (pids->list.count > before)
        return NULL;
    return error_new(ERROR_GONE, "no process %s %s; check the spelling, and that it is running",
                     wording[selector.kind], selector.value);
}
