# Our own kernels are CUDA C, compiled for the device at hand by NVRTC or hipRTC.

"Kernels that are compiled together, when one of them is first launched with a dtype."
struct Program
    source::String
    kernels::Vector{String}
end

"The files at these `paths`, in their order, after the headers of this folder."
function Program(paths::String...)
    paths = [joinpath.(@__DIR__, ["arithmetic.cuh", "cooperation.cuh"]); paths...]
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

"Machine code, not PTX: a driver older than the compiler cannot load that."
function compile_kernels(names::NamedTuple, source::String, dtype::DType, architecture::String)
    library = find_library(names.compiler, names.solver)
    options = ["-std=c++17", real_dtype(dtype) == FLOAT32 ? "-DREAL=float" : "-DREAL=double",
        is_complex(dtype) ? "-DIS_COMPLEX=1" : "-DIS_COMPLEX=0"]
    isempty(architecture) || push!(options, architecture)
    pointers, program = map(pointer, options), Ref{Ptr{Cvoid}}(C_NULL)
    status = call_named(library, names.create_program, program, source, "batched_linalg.cu", 0,
        C_NULL, C_NULL)
    status == 0 && (status = GC.@preserve options pointers call_named(
        library, names.compile_program, program[], length(pointers), pointer(pointers)))
    output = status == 0 ? program_output(library, program[], names.code_size, names.code) :
        program_output(library, program[], names.log_size, names.log)
    call_named(library, names.destroy_program, program)
    status == 0 && return output
    log = GC.@preserve output unsafe_string(pointer(output))
    fail(MISSING_LIBRARY; message=names.compiler.base * " cannot compile for this GPU: " * log)
end
