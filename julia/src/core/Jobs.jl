"Plain data that all layers share: memory, operands, descriptions of operations, jobs and callers."
module Jobs

include("lock.jl")
include("loops.jl")
include("limits.jl")
include("memory.jl")
include("status.jl")
include("growing.jl")
include("sorting.jl")
include("labels.jl")
include("operands.jl")
include("description.jl")
include("job.jl")
include("overlap.jl")
include("caller.jl")
include("question.jl")
include("crew.jl")

end
