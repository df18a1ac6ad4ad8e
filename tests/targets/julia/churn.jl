# Tasks that switch without pause, each in a function of its own, while others come and go and
# the collector runs.
include("common.jl")

const WORKERS = 8
for n in 1:WORKERS
    @eval @noinline function $(Symbol("worker_", n))(start)
        wait(start)
        while true
            yield()
        end
    end
end

@noinline short_lived() = (yield(); zeros(100))

@noinline function make_garbage(rounds)
    for round in 1:rounds
        wait(@async short_lived())
        Task(short_lived)
        round % 500 == 0 && GC.gc(false)
    end
end

const start = Base.Event()
const may_migrate = !haskey(ENV, "JULIA_COPY_STACKS")
const workers = map(1:WORKERS) do n
    body = getfield(Main, Symbol("worker_", n))
    task = may_migrate && iseven(n) ? Threads.@spawn(body(start)) : @async body(start)
    announce("worker_$n", task)
    task
end
announce("make_garbage", current_task())
make_garbage(2)
until(() -> all(istaskstarted, workers))
notify(start)
say_ready()
make_garbage(typemax(Int))
