# Compiled kernels on disk. A file holds its whole key, the code, and a checksum of both, so one
# that is damaged or foreign counts as absent. Files appear by renaming, so ranks may race. Whatever
# goes wrong here only costs a compilation. C's functions are used since they throw nothing.

environment(name::String) = ccall(:getenv, Ptr{UInt8}, (Cstring,), name)

"The folder. It is empty if there is to be no cache."
function cache_folder()
    configured = environment("BATCHED_LINALG_KERNEL_CACHE")
    configured == C_NULL || return unsafe_string(configured)
    for (name, suffix) in (("XDG_CACHE_HOME", ""), ("HOME", "/.cache"))
        root = environment(name)
        root == C_NULL || unsafe_load(root) == 0 ||
            return unsafe_string(root) * suffix * "/batched-linalg/kernels"
    end
    return ""
end

cache_path(key::String) =
    (folder = cache_folder(); isempty(folder) ? "" : folder * "/" * string(hash(key); base=16))

"The path, size and date of a loaded library. Its version would not tell patches apart."
function library_identity(library::Ptr{Cvoid})
    path = library_path(library)
    status = zeros(UInt8, ccall(:jl_sizeof_stat, Cint, ()))
    ccall(:jl_stat, Cint, (Cstring, Ptr{UInt8}), path, status)
    return path * " " * string(ccall(:jl_stat_size, Int64, (Ptr{UInt8},), status)) * " " *
        string(unsafe_trunc(Int, ccall(:jl_stat_mtime, Float64, (Ptr{UInt8},), status)))
end

const CHECKSUM_DIGITS, MOST_FILE_BYTES = 16, 1 << 28

checksum(text::String) = string(hash(text); base=16, pad=CHECKSUM_DIGITS)

function with_file(f::F, path::String, mode::String) where {F}
    file = ccall(:fopen, Ptr{Cvoid}, (Cstring, Cstring), path, mode)
    file == C_NULL && return false
    succeeded = f(file)::Bool
    return (ccall(:fclose, Cint, (Ptr{Cvoid},), file) == 0) & succeeded
end

"The code, or no bytes."
function read_cached(path::String, key::String)
    bytes, chunk = UInt8[], 1 << 16
    with_file(path, "rbe") do file
        while length(bytes) < MOST_FILE_BYTES
            filled = length(bytes)
            resize!(bytes, filled + chunk)
            count = GC.@preserve bytes ccall(:fread, Int, (Ptr{UInt8}, Int, Int, Ptr{Cvoid}),
                pointer(bytes, filled + 1), 1, chunk, file)
            resize!(bytes, filled + count)
            count < chunk && break
        end
        return true
    end
    stop = length(bytes) - CHECKSUM_DIGITS
    is_whole = stop > sizeof(key) && String(bytes[1:sizeof(key)]) == key &&
        String(bytes[stop+1:end]) == checksum(String(bytes[1:stop]))
    return is_whole ? bytes[sizeof(key)+1:stop] : UInt8[]
end

function write_cached(path::String, key::String, code::Vector{UInt8})
    isempty(path) && return
    for stop in 2:sizeof(path)
        codeunit(path, stop) == UInt8('/') &&
            ccall(:mkdir, Cint, (Cstring, Cuint), String(codeunits(path)[1:stop-1]), 0o700)
    end
    body = key * String(copy(code))
    text = body * checksum(body)
    # Ranks on several nodes may share the folder, and their process numbers.
    temporary = path * "." * string(getpid()) * "." * string(time_ns())
    is_written = with_file(temporary, "wbxe") do file
        count = ccall(:fwrite, Int, (Ptr{UInt8}, Int, Int, Ptr{Cvoid}), text, 1, sizeof(text), file)
        count == sizeof(text)
    end
    is_written && ccall(:rename, Cint, (Cstring, Cstring), temporary, path) == 0 ||
        ccall(:unlink, Cint, (Cstring,), temporary)
    return
end
