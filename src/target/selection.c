#include "target/selection.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/guard.h"
#include "base/hash_map.h"
#include "target/proc_root.h"

#include <fcntl.h>
#include <fnmatch.h>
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

/* Each line is ID:CONTROLLERS:PATH. */
static bool is_in_group(int proc, pid_t pid, const char *pattern)
{
    char lines[4 * KIB], *rest = lines;
    proc_read_short(proc, pid, "cgroup", lines, sizeof(lines));
    for (char *line; (line = strsep(&rest, "\n")) && (line = strchr(line, '/'));)
        if (fnmatch(pattern, line, FNM_NOESCAPE | FNM_LEADING_DIR) == 0)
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
        AUTO_FREE(char) list = xasprintf("%s/cgroup.procs", entry->fts_path);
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

struct criterion {
    const char *name;
    const char *group;              /* a pattern */
    const struct hash_map *members; /* if neither of those */
};

static bool add_matching(struct criterion criterion, struct tids *pids)
{
    AUTO_CLOSE int proc = proc_root_open();
    AUTO_OWNER(struct tids, list) everyone = {0};
    size_t before = pids->list.count;
    proc_list(proc, &everyone);
    VECTOR_EACH (pid, &everyone.list) {
        struct proc_stat stat;
        if (*pid == getpid() || *pid == guard_supervisor() || !proc_read_stat(proc, *pid, &stat) ||
            stat.flags & PROC_FLAG_KERNEL_THREAD ||
            (proc_thread_state(stat.state) == THREAD_ZOMBIE && stat.thread_count <= 1))
            continue;
        if (criterion.name    ? has_name(proc, *pid, &stat, criterion.name)
            : criterion.group ? is_in_group(proc, *pid, criterion.group)
                              : hash_map_find(criterion.members, (uint64_t)*pid) != NULL)
            vector_push(&pids->list, *pid);
    }
    return pids->list.count > before;
}

/* The name stands between the two patterns, and is none itself. */
static bool add_group(const char *before, const char *name, const char *after, struct tids *pids)
{
    AUTO_TEXT struct text pattern = {0};
    text_add(&pattern, before);
    for (const char *at = name + strspn(name, "/"); *at; at++)
        text_printf(&pattern, strchr("*?[", *at) ? "[%c]" : "%c", *at);
    while (ends_with(text_string(&pattern), "/"))
        text_truncate(&pattern, pattern.length - 1);
    text_add(&pattern, after);
    return add_matching((struct criterion){.group = text_string(&pattern)}, pids);
}

static bool add_cgroup(const char *path, struct tids *pids)
{
    struct hash_map members = {0};
    bool found = read_directory(path, &members)
                     ? add_matching((struct criterion){.members = &members}, pids)
                     : add_group("/", path, "", pids);
    hash_map_free(&members);
    return found;
}

/* An alias is a link to the unit's file, in any of systemd's directories. NULL if it is none. */
static char *unit_behind_alias(const char *unit)
{
    static const char *const directories[] = {"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"};
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
        AUTO_FREE(char) link = xasprintf("%s/systemd/system/%s", directories[i], unit);
        AUTO_FREE(char) file = realpath(link, NULL);
        if (file)
            return same_string(path_basename(file), unit) ? NULL : xstrdup(path_basename(file));
    }
    return NULL;
}

/* A service that has no processes of its own, like Debian's postgresql, means its instances. */
static bool add_unit(const char *name, struct tids *pids)
{
    bool has_type =
        string_matches(name, LIST("*.service", "*.scope", "*.slice", "*.socket", "*.mount"));
    AUTO_FREE(char) unit = xasprintf("%s%s", name, has_type ? "" : ".service");
    AUTO_FREE(char) aliased = unit_behind_alias(unit);
    if (add_group("*/", unit, "", pids) || (aliased && add_group("*/", aliased, "", pids)))
        return true;
    char *service = aliased ? aliased : unit;
    if (!ends_with(service, ".service"))
        return false;
    service[strlen(service) - strlen(".service")] = '\0';
    return add_group("*/", service, ends_with(service, "@") ? "*.service" : "@*.service", pids);
}

struct error *select_processes(struct selector selector, struct tids *pids)
{
    static const char *const wording[] = {[SELECT_NAME] = "is named",
                                          [SELECT_CGROUP] = "is in the cgroup",
                                          [SELECT_UNIT] = "is in the unit"};
    struct error *error = proc_root_check();
    if (error)
        return error;
    if (selector.kind == SELECT_NAME     ? add_matching((struct criterion){selector.value}, pids)
        : selector.kind == SELECT_CGROUP ? add_cgroup(selector.value, pids)
                                         : add_unit(selector.value, pids))
        return NULL;
    return error_new(ERROR_GONE, "no process %s %s; %s", wording[selector.kind], selector.value,
                     proc_hides_others()
                         ? "/proc is mounted with hidepid, so use sudo to see other users'"
                         : "check the spelling, and that it is running");
}
