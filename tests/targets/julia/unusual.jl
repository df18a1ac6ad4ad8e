# A task in a package image, one whose context is damaged, one in a state that no release has, two
# threads that Julia has adopted (one has ended), and a collection that waits for ever for a
# thread in C.
include("common.jl")
push!(LOAD_PATH, joinpath(@__DIR__, "packages"))
using Packaged

const never = Condition()
const packaged = @async Packaged.packaged_outer(never)
const damaged = @async wait(never)
const strange = @async wait(never)
until(() -> all(istaskstarted, (packaged, damaged, strange)))
announce("packaged", packaged)
announce("damaged", damaged)
announce("strange", strange)
announce("root", current_task())

const adopted = Ref{Task}()
const holding = Threads.Atomic{Bool}(false)
leave(::Ptr{Cvoid}) = C_NULL
function stay(::Ptr{Cvoid})
    adopted[] = current_task()
    holding[] = true
    ccall(:pause, Cint, ())
    return C_NULL
end

function start_thread(body)
    thread = Ref{Culong}()
    ccall(:pthread_create, Cint, (Ref{Culong}, Ptr{Cvoid}, Ptr{Cvoid}, Ptr{Cvoid}),
          thread, C_NULL, body, C_NULL)
    return thread[]
end

field_offset(type, name) = fieldoffset(type, Base.fieldindex(type, name))

function scribble_on_context(task)
    # The context, or the pointer to it, is 24 bytes after the pointer to the thread's state.
    context = pointer_from_objref(task) + unsafe_load(cglobal(:jl_task_ptls_offset, Cint)) + 24
    unsafe_store!(Ptr{UInt}(context), 0x1234, VERSION < v"1.11" ? 8 : 1)
end

@noinline function collect_for_ever()
    GC.gc(false)
    return 1
end

function main()
    GC.enable(false)
    ended = start_thread(@cfunction(leave, Ptr{Cvoid}, (Ptr{Cvoid},)))
    until(() -> ccall(:pthread_tryjoin_np, Cint, (Culong, Ptr{Cvoid}), ended, C_NULL) == 0)
    start_thread(@cfunction(stay, Ptr{Cvoid}, (Ptr{Cvoid},)))
    until(() -> holding[])
    announce("adopted", adopted[])
    scribble_on_context(damaged)
    unsafe_store!(Ptr{UInt8}(pointer_from_objref(strange) + field_offset(Task, :_state)), 9)
    say_ready()
    GC.enable(true)
    collect_for_ever()
end

main()
