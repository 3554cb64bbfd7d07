# Julia as the caller of a job on a GPU. The array's own package allocates the workspace.

gpu_back_end(::JuliaCaller) = Base.inferencebarrier(execute_on_gpu)

function allocate_on_device(caller::JuliaCaller, bytes::Int)
    buffer = try
        new_array(caller.arrays[1], UInt8, (bytes,))
    catch error
        is_out_of_memory(error) ? (return DevicePointer(0)) : rethrow()
    end
    push!(caller.held, buffer)
    return data_pointer(buffer)::DevicePointer
end

function free_on_device(caller::JuliaCaller, address::DevicePointer)
    filter!(held -> !(held isa AbstractVector{UInt8} && data_pointer(held) == address), caller.held)
    return nothing
end

warn_of_driver(::JuliaCaller, message::String) = @warn message
