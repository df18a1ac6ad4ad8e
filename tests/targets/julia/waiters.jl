# ARGS[1] tasks that wait. Past about 30,000, Julia gives them copied stacks.
include("common.jl")

@noinline waiter(condition) = (wait(condition); 1)

const never = Condition()
const tasks = [@async waiter(never) for _ in 1:parse(Int, ARGS[1])]
until(() -> all(istaskstarted, tasks))
GC.gc(false)
say_ready()
readline()
