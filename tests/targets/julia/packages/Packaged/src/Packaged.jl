# A package whose code is compiled ahead of time, into a package image.
module Packaged

@inline packaged_inner(condition) = wait(condition)
@noinline packaged_outer(condition) = (packaged_inner(condition); 1)

precompile(packaged_outer, (Condition,))

end
