# Our own kernels are CUDA C, compiled for the device at hand by NVRTC or hipRTC.

"Kernels that are compiled together, when one of them is first launched with a dtype."
struct Program
    source::String
    kernels::Vector{String}
end

"""
The files at these `paths`, in their order, after the headers of this folder. Every program can also
write its tables, since nothing may be compiled while a graph is captured.
"""
function Program(paths::String...)
    paths = [joinpath.(@__DIR__, ["arithmetic.cuh", "cooperation.cuh", "tables.cu"]); paths...]
    foreach(include_dependency, paths)
    source = join(read(path, String) for path in paths)
    return Program(source, [found[1] for found in eachmatch(r"\bKERNEL (\w+)\(", source)])
end

"What `size_of` and then `text_of` say about a program."
function program_output(library::Ptr{Cvoid}, program::Ptr{Cvoid}, size_of::String, text_of::String)
    size = Ref{Csize_t}(0)
    call_named(library, size_of, program, size)
    bytes = zeros(UInt8, size[] + 1)
    GC.@preserve bytes call_named(library, text_of, program, pointer(bytes))
    return bytes
end

"What the compiler is to make for a GPU. `capability` is 10 major + minor on CUDA, and else 0."
struct Target
    architecture::String
    capability::Int
end

"""
NVRTC's newest architecture that runs on this GPU, if it does not know the GPU's own, and else 0.
Code for that has to be PTX, which the driver compiles. Otherwise it is machine code, because a
driver that is older than the compiler cannot load its PTX.
"""
function older_architecture(library::Ptr{Cvoid}, capability::Int)
    count = Ref{Cint}(0)
    capability > 0 && call_c(find_symbol(library, "nvrtcGetNumSupportedArchs"), count)
    known = zeros(Cint, count[])
    isempty(known) ||
        GC.@preserve known call_named(library, "nvrtcGetSupportedArchs", pointer(known))
    capability in known && return 0
    return maximum(arch -> arch < capability ? Int(arch) : 0, known; init=0)
end

"""
Have `load(code, must)` load the compiled `source`. It returns whether it could, or throws if it
`must`. Code from the disk that does not load is compiled again.
"""
function with_compiled(load::F, names::NamedTuple, source::String, dtype::DType,
    target::Target) where {F}
    library = find_library(names.compiler, names.solver)
    older = older_architecture(library, target.capability)
    options = ["-std=c++17", real_dtype(dtype) == FLOAT32 ? "-DREAL=float" : "-DREAL=double",
        is_complex(dtype) ? "-DIS_COMPLEX=1" : "-DIS_COMPLEX=0"]
    isempty(target.architecture) ||
        push!(options, older == 0 ? target.architecture : "-arch=compute_" * string(older))
    key = foldl((text, option) -> text * " " * option, options; init=library_identity(library)) *
        "\n" * source
    # Without an architecture, hipRTC compiles for whichever device is current.
    path = isempty(target.architecture) ? "" : cache_path(key)
    stored = read_cached(path, key)
    !isempty(stored) && load(stored, false) && return
    target.capability > 0 && load_builtins(library)
    code = compile_kernels(names, library, source, options, older > 0)
    load(code, true)
    write_cached(path, key, code)
end

"NVRTC opens these by their bare name, which some versions do not seek in their own folder."
function load_builtins(nvrtc::Ptr{Cvoid})
    major, minor = Ref{Cint}(0), Ref{Cint}(0)
    call_named(nvrtc, "nvrtcVersion", major, minor)
    name = "/libnvrtc-builtins.so." * string(major[]) * "." * string(minor[])
    ccall(:dlopen, Ptr{Cvoid}, (Cstring, Cint), dirname(library_path(nvrtc)) * name, RTLD_LAZY)
    return nothing
end

"NVRTC 12.4 leaves the thread in the C locale, after which Python would open files as ASCII."
function keeping_locale(f::F) where {F}
    before = ccall(:uselocale, Ptr{Cvoid}, (Ptr{Cvoid},), C_NULL)
    try
        f()
    finally
        ccall(:uselocale, Ptr{Cvoid}, (Ptr{Cvoid},), before)
    end
    return nothing
end

function compile_kernels(names::NamedTuple, library::Ptr{Cvoid}, source::String,
    options::Vector{String}, is_ptx::Bool)
    size_of, code_of = is_ptx ? ("nvrtcGetPTXSize", "nvrtcGetPTX") : (names.code_size, names.code)
    pointers, program = map(pointer, options), Ref{Ptr{Cvoid}}(C_NULL)
    status = call_named(library, names.create_program, program, source, "batched_linalg.cu", 0,
        C_NULL, C_NULL)
    status == 0 && (status = GC.@preserve options pointers call_named(
        library, names.compile_program, program[], length(pointers), pointer(pointers)))
    output = status == 0 ? program_output(library, program[], size_of, code_of) :
        program_output(library, program[], names.log_size, names.log)
    call_named(library, names.destroy_program, program)
    status == 0 && return output
    log = GC.@preserve output unsafe_string(pointer(output))
    fail(MISSING_LIBRARY; message=names.compiler.base * " cannot compile for this GPU: " * log)
end
