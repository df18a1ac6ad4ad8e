#include "runtimes/ruby/calls.h"

#include "remote/settled.h"
#include "runtimes/ruby/lines.h"

/* In the first word of a frame's environment. */
#define KIND_MASK 0x7fff0001
#define KIND_C_METHOD 0x55550001
#define KIND_C_BLOCK 0x66660001
#define KIND_DUMMY 0x79990001
#define IS_C_FRAME 0x80
#define FINISHES_RUN 0x20
#define LARGEST_FRAME 64
#define LARGEST_BODY 128
#define FREED UINT32_MAX

/* It is the path as given, or that and the real one. */
static uint64_t path_of(const struct remote *remote, uint64_t body)
{
    uint64_t path = remote_get(remote, body, BODY_PATH);
    return ruby_type_of(remote, ruby_follow(remote, path)) == RUBY_STRING
               ? path
               : ruby_item(remote, path, 0);
}

/* What follows its flags and its class: the start of its text, or where that is. */
static uint64_t mix_string(uint64_t hash, const struct remote *remote, uint64_t string)
{
    uint64_t words[3] = {0};
    string = ruby_follow(remote, string);
    if (string)
        memory_read(remote->memory, string + 2 * sizeof(*words), words, sizeof(words));
    return hash_mix(hash_mix(hash_mix(hash, words[0]), words[1]), words[2]);
}

/*
 * Code that takes the place of other code is most unlikely to have all its parts there too. The
 * sweep is lazy, so its names may be freed and used again while dead code is still whole.
 */
static uint64_t stamp_of(const struct remote *remote, uint64_t body)
{
    uint8_t bytes[LARGEST_BODY];
    struct span copy = {.size = remote_constant(remote, BODY_LINES) + sizeof(body), bytes};
    if (!memory_read(remote->memory, body, bytes, copy.size))
        return 0;
    uint64_t label = record_get(remote->layout, copy, BODY_LABEL);
    uint64_t hash = hash_mix(record_get(remote->layout, copy, BODY_INSTRUCTIONS),
                             record_get(remote->layout, copy, BODY_LINES));
    return mix_string(mix_string(hash_mix(hash, label), remote, label), remote,
                      path_of(remote, body));
}

static uint64_t body_of(const struct remote *remote, uint64_t code)
{
    return ruby_type_of(remote, code) == RUBY_INTERNAL ? remote_get(remote, code, CODE_BODY) : 0;
}

static void read_call(const struct remote *remote, struct span frame, struct script_stack *stack)
{
    const struct layout *layout = remote->layout;
    uint64_t environment = record_get(layout, frame, FRAME_ENVIRONMENT);
    uint64_t flags = remote_word(remote, environment), kind = flags & KIND_MASK;
    struct script_call call = {frame.start};
    if (kind == KIND_C_BLOCK || kind == KIND_DUMMY)
        return;
    if (kind == KIND_C_METHOD) {
        uint64_t method = ruby_follow(remote, remote_word(remote, environment - 2 * sizeof(flags)));
        call.code = REMOTE_CHAIN(remote, method, METHOD_DEFINITION, DEFINITION_ID);
    } else if (flags & 1 && !(flags & IS_C_FRAME)) {
        call.owner = ruby_follow(remote, record_get(layout, frame, FRAME_CODE));
        call.code = body_of(remote, call.owner);
        call.stamp = stamp_of(remote, call.code);
        // YJIT leaves it unset until the frame makes a call.
        call.instruction = MAX(record_get(layout, frame, FRAME_PC), 1);
        call.opens_run = flags & FINISHES_RUN;
    }
    if (call.code)
        vector_push(&stack->calls, call);
    else // The innermost frame may be half made.
        stack->is_broken = stack->calls.count;
}

void ruby_read_calls(const struct remote *remote, uint64_t context, struct script_stack *stack)
{
    uint64_t size = remote_size(remote, FRAME_WHOLE);
    uint64_t start = remote_get(remote, context, CONTEXT_STACK);
    uint64_t end = start + remote_get(remote, context, CONTEXT_STACK_WORDS) * sizeof(start);
    uint64_t at = remote_get(remote, context, CONTEXT_FRAME);
    if (!start || !at)
        return;
    stack->is_broken =
        at < start || at > end || (end - at) % size || (end - at) / size > MAX_SCRIPT_CALLS;
    for (; at < end && !stack->is_broken; at += size) {
        uint8_t bytes[LARGEST_FRAME];
        stack->is_broken = !memory_read(remote->memory, at, bytes, size);
        if (!stack->is_broken)
            read_call(remote, (struct span){.start = at, .bytes = bytes, .size = size}, stack);
    }
}

void ruby_namer_init(struct ruby_namer *namer, const struct ruby_build *build, struct memory *live)
{
    *namer = (struct ruby_namer){.cached = {&build->layout, &namer->cache.memory},
                                 .direct = {&build->layout, live}};
    page_cache_init(&namer->cache, live);
    namer->symbols = ruby_find_symbols(&namer->cached, build->loop.module);
}

struct naming {
    struct ruby_namer *namer;
    const struct script_call *call;
    struct code_name name;
};

/* Compaction moves strings, and their slots are used again. */
static uint64_t read_names(void *context, size_t item UNUSED)
{
    struct naming *naming = context;
    struct ruby_namer *namer = naming->namer;
    const struct script_call *call = naming->call;
    const struct remote *remote = &namer->cached;
    uint64_t label = call->instruction ? remote_get(remote, call->code, BODY_LABEL)
                                       : ruby_name_of_id(remote, namer->symbols, call->code);
    uint64_t path = call->instruction ? path_of(remote, call->code) : 0;
    struct code_name name = naming->name = (struct code_name){
        ruby_string(remote, label, &namer->arena), ruby_string(remote, path, &namer->arena)};
    return name.function && (name.file || !call->instruction)
               ? reading_of(hash_string(hash_string(0, name.function), name.file))
               : READING_TORN;
}

static const struct code_name *names_of(struct ruby_namer *namer, const struct script_call *call)
{
    struct code_name *name = key_map_pointer(&namer->bodies, KEY(call->code, call->stamp));
    if (name)
        return name;
    name = arena_alloc(&namer->arena, sizeof(*name));
    key_map_put(&namer->bodies, KEY(call->code, call->stamp), (uintptr_t)name);
    struct naming naming = {namer, call};
    if (read_settled((struct settling){read_names, &naming, 1, &namer->cache}))
        *name = naming.name;
    return name;
}

/* FREED unless the code is still there afterwards: else what was read may be another method's. */
static unsigned line_before(struct ruby_namer *namer, const struct script_call *call)
{
    struct key key = KEY(call->code, call->stamp, call->instruction);
    if (!key_map_find(&namer->places, key)) {
        unsigned line = ruby_line(&namer->cached, call->code, call->instruction, true);
        bool is_there = stamp_of(&namer->direct, call->code) == call->stamp &&
                        body_of(&namer->direct, call->owner) == call->code;
        key_map_put(&namer->places, key, is_there ? line : FREED);
    }
    return (unsigned)*key_map_find(&namer->places, key);
}

void ruby_name_calls(struct ruby_namer *namer, struct script_stack *stack, bool is_running)
{
    VECTOR_EACH (call, &stack->calls) {
        struct code_name *name = &call->shown.frame.name;
        call->shown.frame = (struct logical_frame){*names_of(namer, call), RUBY_LABEL};
        name->function = name->function ? name->function : "??";
        if (!name->file)
            continue;
        name->line = line_before(namer, call);
        if (name->line == FREED || (!name->line && call != stack->calls.items))
            *name = (struct code_name){"??"};
        else if (is_running && call == stack->calls.items)
            call->shown.is_inferred =
                name->line != ruby_line(&namer->cached, call->code, call->instruction, false);
    }
}

void ruby_namer_free(struct ruby_namer *namer)
{
    page_cache_free(&namer->cache);
    key_map_free(&namer->places);
    key_map_free(&namer->bodies);
    arena_free(&namer->arena);
}
