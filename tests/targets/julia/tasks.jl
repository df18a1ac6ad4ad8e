# One task of each kind. Run with `-t 1,1`. Each line of input prints Julia's own backtraces.
include("common.jl")
GC.enable(false) # a collection would wait for the thread that is held in `pause`

const never = Condition()
@inline inlined_wait(condition) = wait(condition) # line: inlined_wait
@noinline leaf(condition) = (inlined_wait(condition); 1) # line: leaf
@noinline recurse(depth) = depth == 0 ? leaf(never) : recurse(depth - 1) + 1
@noinline dispatched!(function_list) = function_list[1](never) + 1
@noinline consume(channel) = take!(channel) + 1
@noinline resumed(event) = (wait(event); 1)
@noinline foo() = (wait(Condition()); 1)
never_started() = 1
queued_to_start() = 1

const holding = Threads.Atomic{Bool}(false)
@noinline function hold_thread()
    holding[] = true
    while true
        ccall(:pause, Cint, ()) # line: hold_thread
    end
end

function serve_backtraces()
    while readline() == "backtraces"
        ccall(:jl_print_task_backtraces, Cvoid, (Cint,), 0)
        say_ready()
    end
end

function start_tasks()
    tasks = Dict{String,Task}("root" => current_task())
    tasks["parked"] = @async leaf(never)
    tasks["recursive"] = @async recurse(20)
    tasks["dispatched"] = @async dispatched!(Any[leaf])
    tasks["migrating"] = Threads.@spawn :default consume(Channel{Int}(0))
    tasks["interpreted"] = @async include_string(Main, "1\n@sync foo()", "typed.jl")
    tasks["done"] = @async 1
    tasks["failed"] = @async error("on purpose")
    tasks["unscheduled"] = Task(never_started)

    event = Base.Event()
    tasks["queued"] = Threads.@spawn :default resumed(event)
    tasks["queued_sticky"] = fetch(Threads.@spawn :default @async resumed(event))
    until(() -> all(name -> tasks[name].queue !== nothing, ["queued", "migrating", "interpreted"]))
    until(() -> istaskstarted(tasks["queued_sticky"]) && istaskdone(tasks["failed"]))
    tasks["running"] = Threads.@spawn :default hold_thread()
    until(() -> holding[])
    notify(event)
    tasks["scheduled"] = Task(queued_to_start)
    tasks["scheduled"].sticky = false
    ccall(:jl_set_task_threadpoolid, Cint, (Any, Int8), tasks["scheduled"], 1)
    schedule(tasks["scheduled"])

    foreach(pair -> announce(pair...), tasks)
    return tasks
end

const tasks = start_tasks()
@async begin
    until(() -> tasks["root"].queue !== nothing)
    say_ready()
    serve_backtraces()
end
foo() # line: top
