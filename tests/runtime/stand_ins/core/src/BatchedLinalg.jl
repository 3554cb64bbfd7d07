# Takes the core's place where a test has to precompile: it takes a second instead of minutes.
module BatchedLinalg

if haskey(ENV, "STALL_AND_WRITE_PID_TO")
    symlink(string(getpid()), ENV["STALL_AND_WRITE_PID_TO"])
    sleep(600)
end

module PythonBinding
publish_entry_points(address::UInt) = unsafe_store!(Ptr{UInt}(address), 42)
precompile(publish_entry_points, (UInt,))
end

end
