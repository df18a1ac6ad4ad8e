# Two tasks that deadlock on two locks, and tasks that wait for other things.
include("common.jl")

const first_lock, second_lock, left_lock = ReentrantLock(), ReentrantLock(), ReentrantLock()

@noinline function take_both(one, other)
    lock(one)
    yield()
    lock(other)
    return 1
end

function start_tasks()
    tasks = Dict{String,Task}()
    tasks["forward"] = @async take_both(first_lock, second_lock)
    tasks["backward"] = @async take_both(second_lock, first_lock)
    tasks["joiner"] = @async wait(tasks["forward"])
    tasks["taker"] = @async take!(Channel{Int}(0))
    tasks["putter"] = @async put!(Channel{Int}(0), 1)
    tasks["sleeper"] = @async sleep(100_000)
    tasks["event"] = @async wait(Base.Event())
    tasks["condition"] = @async wait(Condition())
    tasks["leaver"] = @async lock(left_lock)
    tasks["left_behind"] = @async lock(left_lock)
    foreach(pair -> announce(pair...), tasks)
    return tasks
end

const tasks = start_tasks()
is_settled(task) = istaskdone(task) || istaskstarted(task) && task.queue !== nothing
until(() -> all(is_settled, values(tasks)))
GC.gc(false)
say_ready()
wait(tasks["joiner"])
