#include "format/views/call_tree.h"

#include "report/describe.h"

static bool is_same_call(const struct call_node *left, const struct call_node *right)
{
    return left->parent == right->parent && left->is_remark == right->is_remark &&
           left->repeat_frames == right->repeat_frames &&
           same_string(left->function, right->function) && same_string(left->home, right->home);
}

static void merge(struct call_node *node, const struct call_node *call)
{
    if (!same_string(node->file, call->file))
        node->file = NULL;
    if (node->line != call->line)
        node->line = 0;
    node->inlined &= call->inlined;
    node->guessed |= call->guessed;
    node->least_times = MIN(node->least_times, call->least_times);
    node->most_times = MAX(node->most_times, call->most_times);
}

static size_t add_call(struct call_tree *tree, struct call_node call)
{
    uint64_t hash = hash_string(hash_mix(call.repeat_frames, call.parent), call.function);
    for (const uint64_t *index; (index = hash_map_find(&tree->by_hash, hash)); hash++) {
        if (is_same_call(&tree->nodes.items[*index], &call)) {
            merge(&tree->nodes.items[*index], &call);
            return *index;
        }
    }
    size_t index = tree->nodes.count;
    call.relevance = RELEVANCE_HOUSEKEEPING;
    call.function = arena_strdup(&tree->arena, call.function);
    hash_map_put(&tree->by_hash, hash, index);
    vector_push(&tree->nodes, call);
    vector_push(&tree->nodes.items[call.parent].children, index);
    return index;
}

static size_t add_remark(struct call_tree *tree, size_t parent, const char *words,
                         const char *reason)
{
    AUTO_FREE(char) remark = xasprintf("[%s%s%s]", words, reason ? ": " : "", reason ? reason : "");
    return add_call(tree, (struct call_node){parent, remark, "", .is_remark = true});
}

struct round {
    uint32_t frames, times;
};

/* For each frame, the repeat that it is the outermost shown frame of, without its hidden ones. */
static struct round *find_rounds(const struct report_stack *stack)
{
    const struct report_frame *frames = stack->frames.items;
    struct round *rounds = xcalloc(stack->frames.count, sizeof(*rounds));
    for (size_t start = 0; start < stack->frames.count; start++) {
        size_t end = MIN(start + frames[start].repeat_frames, stack->frames.count), outermost = 0;
        struct round round = {.times = frames[start].repeat_times};
        for (size_t at = start; at < end; at++) {
            if (!frame_is_hidden(stack, &frames[at])) {
                round.frames++;
                outermost = at;
            }
        }
        if (round.frames)
            rounds[outermost] = round;
    }
    return rounds;
}

static size_t add_stack(struct call_tree *tree, const struct report_process *process,
                        const struct report_stack *stack)
{
    AUTO_FREE(struct round) rounds = find_rounds(stack);
    AUTO_TEXT struct text name = {0};
    size_t node = 0;
    if (stack->end != END_OUTERMOST || !stack->frames.count)
        node = add_remark(tree, 0, "callers unknown", stack_end_reason(stack->end));
    for (size_t at = stack->frames.count; at-- > 0;) {
        const struct report_frame *frame = &stack->frames.items[at];
        if (frame->omitted)
            node = add_remark(tree, node, "frames left out", "-n 0 shows all");
        if (frame_is_hidden(stack, frame))
            continue;
        text_truncate(&name, 0);
        describe_function(&name, process, frame);
        struct call_node call = {
            .parent = node,
            .function = text_string(&name),
            .home = frame_home(process, frame),
            .file = frame->file,
            .line = frame->line,
            .inlined = frame->inlined,
            .guessed = frame->via == VIA_INFERRED || frame->via == VIA_FRAME_POINTER,
            .repeat_frames = rounds[at].frames,
            .least_times = rounds[at].times,
            .most_times = rounds[at].times,
        };
        node = add_call(tree, call);
    }
    return node;
}

static void add_process(struct call_tree *tree, const struct report_process *process)
{
    AUTO_FREE(size_t) leaves = xcalloc(process->stacks.count, sizeof(*leaves));
    size_t first = tree->list.tasks.count;
    list_tasks(&tree->list, process);
    for (size_t index = first; index < tree->list.tasks.count; index++) {
        const struct listed_task *task = &tree->list.tasks.items[index];
        size_t leaf;
        if (task->stack == NO_STACK)
            leaf = add_remark(tree, 0, "no stack",
                              task->thread ? task->thread->why : task->fiber->why);
        else if (!(leaf = leaves[task->stack]))
            leaf = leaves[task->stack] =
                add_stack(tree, process, &process->stacks.items[task->stack]);
        struct call_node *node = &tree->nodes.items[leaf];
        vector_push(&node->tasks, index);
        node->relevance =
            MIN(node->relevance, task->thread ? task->thread->relevance : task->fiber->relevance);
    }
}

static int compare_children(const void *left, const void *right, void *nodes)
{
    const struct call_node *first = (struct call_node *)nodes + *(const size_t *)left;
    const struct call_node *second = (struct call_node *)nodes + *(const size_t *)right;
    int order = compare_u64(first->relevance, second->relevance);
    order = order ? order : compare_u64(first->task_count, second->task_count);
    return order ? order : compare_u64(*(const size_t *)left, *(const size_t *)right);
}

struct call_tree call_tree_build(const struct process_list *processes)
{
    struct call_tree tree = {0};
    vector_push(&tree.nodes, (struct call_node){.function = "", .home = ""});
    VECTOR_EACH (process, &processes->list)
        add_process(&tree, *process);
    for (size_t index = tree.nodes.count; index-- > 0;) {
        struct call_node *node = &tree.nodes.items[index];
        node->task_count += node->tasks.count;
        struct call_node *parent = &tree.nodes.items[node->parent];
        parent->task_count += index ? node->task_count : 0;
        parent->relevance = MIN(parent->relevance, node->relevance);
        if (node->children.count > 1)
            qsort_r(node->children.items, node->children.count, sizeof(size_t), compare_children,
                    tree.nodes.items);
    }
    return tree;
}

void call_tree_free(struct call_tree *tree)
{
    VECTOR_EACH (node, &tree->nodes) {
        vector_free(&node->children);
        vector_free(&node->tasks);
    }
    vector_free(&tree->nodes);
    vector_free(&tree->list.tasks);
    hash_map_free(&tree->by_hash);
    arena_free(&tree->arena);
}

void describe_node_marks(struct text *text, const struct call_node *node)
{
    if (node->inlined)
        text_add(text, " (inlined)");
    if (node->guessed)
        text_add(text, " (inferred)");
    if (!node->repeat_frames)
        return;
    text_add(text, " (");
    if (node->repeat_frames > 1)
        text_printf(text, "with the next %u, ", node->repeat_frames - 1);
    if (node->least_times < node->most_times) {
        text_add_count(text, node->least_times);
        text_add(text, " to ");
    }
    text_add_count(text, node->most_times);
    text_add(text, " times)");
}
