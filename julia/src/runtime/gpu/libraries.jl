# Finding the vendors' shared libraries, and calling C functions in them.

struct LibraryName
    base::String
    versions::Vector{String}  # tried in this order if no copy is loaded
    package::String           # its folder among NVIDIA's wheels for CUDA 11 and 12
    by_cuda::Vector{String}   # its version in each of the `CUDA_RELEASES`
end

LibraryName(base::String, versions::Vector{String}) = LibraryName(base, versions, "", String[])

const CUDA_RELEASES = ["libcudart.so.11", "libcudart.so.12", "libcudart.so.13"]

is_copy_of(name::LibraryName, path::String) = startswith(basename(path), name.base * ".so")

const RTLD_LAZY = 1

"""
The copy that is loaded already, because a second one need not share its state. Failing that, one
that was installed with a loaded `neighbour` or CUDA runtime, and last the system's. The version
that goes with that runtime comes first.
"""
function find_library(name::LibraryName, neighbour::LibraryName=name)
    loaded, versions, folders = Libdl.dllist(), copy(name.versions), String[]
    for path in loaded
        release = findfirst(prefix -> startswith(basename(path), prefix), CUDA_RELEASES)
        is_runtime = release !== nothing && !isempty(name.by_cuda)
        is_runtime && pushfirst!(versions, name.by_cuda[release::Int])
        is_runtime || is_copy_of(neighbour, path) || continue
        push!(folders, dirname(path) * "/")
        isempty(name.package) || push!(folders, dirname(path) * "/../../" * name.package * "/lib/")
    end
    candidates = filter(path -> is_copy_of(name, path), loaded)
    for places in (folders, [""]), version in versions, folder in places
        push!(candidates, folder * name.base * ".so" * version)
    end
    for path in candidates
        library = ccall(:dlopen, Ptr{Cvoid}, (Cstring, Cint), path, RTLD_LAZY)
        library == C_NULL || return library
    end
    fail(MISSING_LIBRARY; message="the GPU library " * name.base * ".so cannot be loaded")
end

function library_path(library::Ptr{Cvoid})
    name = ccall(:jl_pathname_for_handle, Ptr{UInt8}, (Ptr{Cvoid},), library)
    return name == C_NULL ? "" : unsafe_string(name)
end

"The address of a function, or null."
find_symbol(library::Ptr{Cvoid}, name) =
    ccall(:dlsym, Ptr{Cvoid}, (Ptr{Cvoid}, Ptr{UInt8}), library, name)

"The same for a name in four parts, which are joined on the stack: calls must leave no garbage."
function find_symbol(library::Ptr{Cvoid}, prefix::String, letter::Char, name::String,
    suffix::String)
    buffer = Ref{NTuple{80,UInt8}}()
    GC.@preserve buffer begin
        joined = Ptr{UInt8}(pointer_from_objref(buffer))
        @ccall snprintf(joined::Ptr{UInt8}, 80::Csize_t, "%s%c%s%s"::Cstring;
            prefix::Cstring, letter::Cint, name::Cstring, suffix::Cstring)::Cint
        return find_symbol(library, joined)
    end
end

function required_symbol(library::Ptr{Cvoid}, name::String)
    address = find_symbol(library, name)
    address == C_NULL && fail(MISSING_LIBRARY; message="the GPU library is too old to have " * name)
    return address
end

"A 64-bit integer argument. A plain `Int` is passed as a C `int`."
struct Wide
    value::Int
end

"The status of a function that the library lacks."
const NO_SUCH_FUNCTION = Cint(-1)

"Call the C function at `address`, which returns a status. The arguments' types give its prototype."
@generated function call_c(address::Ptr{Cvoid}, arguments::Vararg{Any,N}) where {N}
    c_type(A) = A === Int ? Cint : A === Wide ? Int64 : A === String ? Cstring :
        A <: Ptr ? Ptr{Cvoid} : A <: Ref ? Ref{eltype(A)} : A
    values = [arguments[i] === Wide ? :(arguments[$i].value) : :(arguments[$i]) for i in 1:N]
    return quote
        @inline
        address == C_NULL && return NO_SUCH_FUNCTION
        return ccall(address, Cint, ($(map(c_type, arguments)...),), $(values...))
    end
end

@inline call_named(library::Ptr{Cvoid}, name::String, arguments::Vararg{Any,N}) where {N} =
    call_c(required_symbol(library, name), arguments...)
