# What the Julia targets share.

announce(name, task) = println("task ", name, " 0x", string(UInt(pointer_from_objref(task)), base=16))

function say_ready()
    PR_SET_PTRACER = 0x59616d61
    ccall(:prctl, Cint, (Cint, Clong), PR_SET_PTRACER, -1)
    # Not through libuv, where a write can switch tasks.
    flush(stdout)
    ccall(:write, Cssize_t, (Cint, Cstring, Csize_t), 1, "ready\n", 6)
end

function until(condition)
    while !condition()
        sleep(0.001)
    end
end
