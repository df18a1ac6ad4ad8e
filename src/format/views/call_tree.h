/* Parallel stacks: all tasks of some processes in one tree, in which they share their common
 * callers. */
#pragma once

#include "base/hash_map.h"
#include "format/views/listing.h"

/* The root is node 0, and stands for nothing. A parent comes before its children. */
struct call_node {
    size_t parent;
    const char *function; /* or, for a remark, its words */
    const char *home;
    const char *file; /* NULL unless all its tasks are in one */
    unsigned line;    /* 0 unless they are at one */
    bool is_remark;   /* no frame: it says what is missing here */
    bool inlined;
    bool guessed; /* for some task */
    /* It and the next repeat_frames - 1 callees are recursion, of a depth that varies by task. */
    uint32_t repeat_frames, least_times, most_times;
    size_t task_count;        /* here and below */
    enum relevance relevance; /* of the most relevant of those */
    VECTOR(size_t) children;  /* the most relevant first, then the rarest */
    VECTOR(size_t) tasks;     /* those whose innermost frame this is: indexes into the list */
};

struct call_tree {
    VECTOR(struct call_node) nodes;
    struct task_list list;
    struct hash_map by_hash;
    struct arena arena;
};

/* Borrows from the processes. */
struct call_tree call_tree_build(const struct process_list *processes);
void call_tree_free(struct call_tree *tree);
/* What follows the function's name, such as " (inlined)"; often nothing. */
void describe_node_marks(struct text *text, const struct call_node *node);
