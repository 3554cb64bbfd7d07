"""
What the stand-ins for CUDA.jl and AMDGPU.jl share: a current device and streams per task, and
arrays in simulated memory that remember the stream that last used them.
"""
module SimulatedArrays

import Libdl
import LinearAlgebra

const FOLDER = normpath(@__DIR__, "..", "..", "..", "..", "..", "..", "build", "gpu_sim")
const CORE = joinpath(FOLDER, "libgpusim.so")

load(soname) = Libdl.dlopen(joinpath(FOLDER, soname))
check(status) = status == 0 || error("simulated device: status $status")

reset() = @ccall CORE.gpusim_reset()::Cvoid
configure(name, value) = check(@ccall CORE.gpusim_set(name::Cstring, value::Cdouble)::Cint)
inject(kind, driver) = check(@ccall CORE.gpusim_inject(kind::Cstring, driver::Cstring,
    (-1)::Int, (-1)::Int)::Cint)
lines(text) = split(unsafe_string(text), '\n'; keepempty=false)
violations() = lines(@ccall CORE.gpusim_violations()::Cstring)

function counters()
    pairs = map(line -> rsplit(line; limit=2),
        lines(@ccall CORE.gpusim_counters()::Cstring))
    return Dict(name => parse(Int, value) for (name, value) in pairs)
end

"`V` is 0 for CUDA and 1 for ROCm."
struct Device{V}
    ordinal::Int
end

current_device(V) = get(task_local_storage(), (:device, V), Device{V}(0))

function with_device(f, device::Device{V}) where {V}
    return task_local_storage(f, (:device, V), device)
end

function current_stream(V)
    device = current_device(V)
    return get!(task_local_storage(), device) do
        @ccall CORE.gpusim_create_stream(V::Cint, device.ordinal::Cint)::Ptr{Cvoid}
    end
end

reported_stream(V) = @ccall CORE.gpusim_reported_stream(V::Cint, current_device(V).ordinal::Cint,
    current_stream(V)::Ptr{Cvoid})::Ptr{Cvoid}

"The error that vendor `V`'s package throws when memory is exhausted."
function out_of_memory end

mutable struct DeviceArray{V,T,N} <: DenseArray{T,N}
    const dims::Dims{N}
    const device::Device{V}
    address::Ptr{T}  # null once it is freed
    stream::Ptr{Cvoid}
end

function free(A::DeviceArray)
    A.address == C_NULL && return
    @ccall CORE.gpusim_free(A.address::Ptr{Cvoid}, A.stream::Ptr{Cvoid})::Cint
    A.address = C_NULL
    return nothing
end

"While the task captures a graph, the arrays that this allocates."
graph_arrays() = get(task_local_storage(), :graph_arrays, [])

"Like the real packages, this allocates on the current device, not on that of any array."
function allocate(V, ::Type{T}, dims::Dims{N}, left_empty::Bool) where {T,N}
    device, bytes = current_device(V), prod(dims) * sizeof(T)
    bytes == 0 && return DeviceArray{V,T,N}(dims, device, C_NULL, current_stream(V))
    # Freed memory returns only with the collector, so they too collect before they give up.
    for _ in 1:2
        address = @ccall CORE.gpusim_allocate(V::Cint, device.ordinal::Cint, bytes::Csize_t,
            left_empty::Bool)::Ptr{T}
        if address != C_NULL
            A = finalizer(free, DeviceArray{V,T,N}(dims, device, address, current_stream(V)))
            return last(push!(graph_arrays(), A))
        end
        GC.gc(false)
    end
    throw(out_of_memory(device))
end

"The address, once the array's last stream has finished and the current one has taken over."
function take_address(A::DeviceArray{V}) where {V}
    A.device == current_device(V) || throw(ArgumentError("the array is on another device"))
    if A.stream != current_stream(V)
        check(@ccall CORE.gpusim_synchronize(V::Cint, A.device.ordinal::Cint,
            A.stream::Ptr{Cvoid})::Cint)
        A.stream = current_stream(V)
    end
    return A.address
end

"""
Run `f()` while a graph captures the current stream of the array's device, and return a function
that launches it. As on a real device, one that allocates and does not free is launched only once.
"""
function capturing(f, A::DeviceArray{V}) where {V}
    ordinal, stream = A.device.ordinal, current_stream(V)
    check(@ccall CORE.gpusim_begin_capture(V::Cint, ordinal::Cint, stream::Ptr{Cvoid})::Cint)
    arrays, graph, launches = [], Ref(C_NULL), Ref(0)
    try
        task_local_storage(f, :graph_arrays, arrays)
    finally
        graph[] =
            @ccall CORE.gpusim_end_capture(V::Cint, ordinal::Cint, stream::Ptr{Cvoid})::Ptr{Cvoid}
    end
    holds_memory = any(array -> array.address != C_NULL, arrays)
    return function launch()
        (launches[] += 1) > 1 && holds_memory && error("the graph's memory has not been freed")
        check(@ccall CORE.gpusim_replay(V::Cint, ordinal::Cint, stream::Ptr{Cvoid},
            graph[]::Ptr{Cvoid})::Cint)
    end
end

Base.size(A::DeviceArray) = A.dims
Base.elsize(::Type{<:DeviceArray{V,T}}) where {V,T} = sizeof(T)
Base.similar(::DeviceArray{V}, ::Type{T}, dims::Dims) where {V,T} = allocate(V, T, dims, true)
Base.getindex(::DeviceArray, ::Int...) = error("scalar indexing of a GPU array is disallowed")
Base.show(io::IO, A::DeviceArray) = summary(io, A)

function (::Type{DeviceArray{V}})(source::AbstractArray{T}) where {V,T}
    host, A = Array(source), allocate(V, T, size(source), false)
    isempty(A) || check(@ccall CORE.gpusim_upload(take_address(A)::Ptr{T}, host::Ptr{T},
        sizeof(host)::Csize_t, A.stream::Ptr{Cvoid})::Cint)
    return A
end

function Base.Array(A::DeviceArray{V,T}) where {V,T}
    host = Array{T}(undef, size(A))
    isempty(A) || with_device(A.device) do
        check(@ccall CORE.gpusim_download(host::Ptr{T}, take_address(A)::Ptr{T},
            sizeof(host)::Csize_t, A.stream::Ptr{Cvoid})::Cint)
    end
    return host
end

const TYPE_CODES = Dict(Int => 'l', Float32 => 'f', Float64 => 'd', ComplexF32 => 'F',
    ComplexF64 => 'D')

"Queue `target[i] = source[indices[i]]`, with imaginary parts multiplied by `sign`."
function gather!(target::DeviceArray{V,T}, source::DeviceArray{V,S}, indices, sign) where {V,T,S}
    offsets = (collect(indices) .- 1) .* sizeof(S)
    isempty(target) || check(@ccall CORE.gpusim_gather(take_address(target)::Ptr{T},
        TYPE_CODES[T]::Cint, take_address(source)::Ptr{S}, TYPE_CODES[S]::Cint, offsets::Ptr{Int},
        length(offsets)::Csize_t, 1::Cint, sign::Cint, target.stream::Ptr{Cvoid})::Cint)
    return target
end

Base.copyto!(target::DeviceArray{V}, source::Array) where {V} =
    copyto!(target, DeviceArray{V}(source))
Base.copyto!(target::DeviceArray, source::DeviceArray) =
    gather!(target, source, LinearIndices(source), 1)
Base.copyto!(target::DeviceArray, source::LinearAlgebra.Adjoint{<:Any,<:DeviceArray}) =
    gather!(target, parent(source), transpose(LinearIndices(parent(source))), -1)

# The real packages have kernels for these. Here they go through the host.
uploaded(host::Array, like::DeviceArray{V}) where {V} =
    with_device(() -> DeviceArray{V}(host), like.device)

Base.conj(A::DeviceArray{V,<:Complex}) where {V} = uploaded(conj(Array(A)), A)
Base.real(A::DeviceArray{V,<:Complex}) where {V} = uploaded(real(Array(A)), A)
Base.fill!(A::DeviceArray, x) = copyto!(A, fill(convert(eltype(A), x), size(A)))
Base.:-(A::DeviceArray, B::DeviceArray) = uploaded(Array(A) - Array(B), A)
Base.:*(A::DeviceArray, factor::Number) = uploaded(Array(A) * factor, A)
LinearAlgebra.norm(A::DeviceArray, p::Real=2) = LinearAlgebra.norm(Array(A), p)

Base.copyto!(target::DeviceArray, start::Integer, source::DeviceArray, first::Integer,
    count::Integer) = copyto!(target, copyto!(Array(target), start, Array(source), first, count))

end
