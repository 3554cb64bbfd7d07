# The ways to factor a block on a GPU, and the order in which a block tries them.

"""
Our kernels take any mix of shapes at once: `OWN` in shared memory, and `BLOCKED` beyond it. The
host is the CPU between two copies.
"""
@enum Maker OWN BLOCKED VENDOR THE_HOST

Base.@kwdef struct GpuMethod
    name::String
    maker::Maker = VENDOR
    "The drivers that ask for it. If a driver's methods fail on a block, the others take over."
    drivers::Vector{Int} = Int[]
    "Whether it loses small values, mostly by going through AᴴA. Then `auto` does not take it."
    is_lossy::Bool = false
    "Whether one call takes a whole group, singular blocks included, so that padding pays."
    takes_padding::Bool = false
    "Whether it gives up on singular blocks, which then go to the next method."
    needs_full_rank::Bool = false
    squares_U::Bool = false  # whether it writes a square U, wanted or not
    most_rows::Int = typemax(Int)
    most_cols::Int = typemax(Int)
    "If it is younger than the libraries that we accept, a function that shows that it is there."
    symbol::String = ""
    sound_from::Int = 0  # the solver's version, as 1000 major + minor, from which `auto` trusts it
end

const ON_HOST = GpuMethod(; name="host", maker=THE_HOST, drivers=[HOST])

is_ours(method::GpuMethod) = method.maker == OWN || method.maker == BLOCKED

"A family on one GPU. Its methods go by their positions, and 0 stands for none."
struct Pipeline{F<:Family}
    family::F
    queue::Queue
    methods::Vector{GpuMethod}
    groups::Table  # the job's, for the verdict on Hermitian blocks
end

Pipeline(family::Family, caller::Caller, job::Job) = Pipeline(family, Queue(caller, job),
    gpu_methods(family, job.settings.platform), option(job, :groups))

"The error that a result may have, over the longer side. The contract allows 50 for the 30."
function tolerance(method::GpuMethod, dtype::DType)
    ε = real_dtype(dtype) == FLOAT32 ? Float64(eps(Float32)) : eps(Float64)
    return 30 * (method.is_lossy ? sqrt(ε) : ε)
end

function is_present(queue::Queue, method::GpuMethod)
    method.maker == VENDOR || return true
    load_solver!(queue)
    return isempty(method.symbol) || find_symbol(queue.gpu.solver, method.symbol) != C_NULL
end

"Whether the method can take an oriented block."
function takes(method::GpuMethod, gpu::Gpu, options::Options, m::Int, n::Int)
    method.maker == OWN && return shared_bytes(options, m, n) <= gpu.shared_bytes
    method.maker == BLOCKED && rotating_bytes(options.dtype) > gpu.shared_bytes && return false
    return method.maker == THE_HOST || (0 < n <= method.most_cols && m <= method.most_rows)
end

"The first method that suits an oriented block and is not among the bits of `tried`."
function next_method(methods::Vector{GpuMethod}, queue::Queue, options::Options, m::Int, n::Int,
    tried::Int)
    for is_named in (true, false), (position, method) in enumerate(methods)
        takes(method, queue.gpu, options, m, n) && iseven(tried >> position) || continue
        if !is_named
            !method.is_lossy && is_present(queue, method) &&
                queue.gpu.solver_version >= method.sound_from && return position
        elseif options.driver in method.drivers
            is_present(queue, method) && return position
            fail(MISSING_LIBRARY; message="this version of " * vendor(queue.gpu).solver.base *
                " has no " * method.name * "; update it or use another driver")
        end
    end
    return 0
end
