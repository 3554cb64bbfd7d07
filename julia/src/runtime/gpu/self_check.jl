# No kernel or driver serves a device and dtype before it has passed a check. One that fails is
# named in a warning, and another way takes its place for the rest of the process.

"Whether it has passed, or `nothing` if its check is still to come."
verdict((; gpu, dtype)::Queue, name::String) =
    exclusively(() -> get(gpu.verdicts, (name, dtype), nothing), gpu.lock)

"Whether the kernel or driver `name` `passes()`, which is asked once. If not, we do that `instead`."
@inline function is_sound(passes::F, queue::Queue, name::String, instead::String) where {F}
    known = verdict(queue, name)
    known === nothing || return known
    refuse_capture(queue, MUST_SET_UP)
    result = (@noinline passes())::Bool
    check_table_writer(queue)
    return record_verdict(queue, name, result, instead)
end

@noinline function record_verdict(queue::Queue, name::String, passes::Bool, instead::String)
    (; gpu, caller, dtype) = queue
    exclusively(() -> gpu.verdicts[name, dtype] = passes, gpu.lock)
    passes && return true
    warning = name * " gives wrong answers on GPU " * string(gpu.ordinal) *
        " in its self-check for " * DTYPE_NAMES[Int(dtype)+1] * ", so " * instead *
        ". Updating the GPU's libraries may mend it. If not, please report it as a bug."
    GC.@preserve warning ask(caller, WARN, pointer(warning))
    return false
end

const DTYPE_NAMES = ["float32", "float64", "complex64", "complex128"]

"It runs only in graphs, where nothing can be checked. So it is checked with the first other."
@noinline function check_table_writer(queue::Queue)
    verdict(queue, "write_table") === nothing || return
    passes = with_allocations() do memory
        table = tabulate(i -> -i * (1 << 40 + 1), memory, Int, PIECE_WORDS + 3)
        remote = require_on_device(queue, bytecount(table))
        write_by_arguments(queue, remote, table)
        written = fetch_records(memory, queue, Ptr{Int}(remote), length(table))
        ask(queue.caller, FREE, remote)
        all(i -> written[i] == table[i], eachindex(table))
    end
    record_verdict(queue, "write_table", passes, "no graph can capture our calls")
    return
end

"Matrices on the device for a check. They hold small squares, so sums and roots are exact."
struct Probes
    data::DevicePointer
    element::Int
end

const PROBE_COUNT, PROBE_ENTRIES = 8, 768

"Probe `number`, by rows that have a gap between them."
probe((; data, element)::Probes, number::Int, rows::Int, cols::Int) =
    View(data + (number - 1) * PROBE_ENTRIES * element, rows, cols, (cols + 1) * element, element)

"""
Whether `run(memory, queue, probes, on_device)` leaves the same numbers in all probes, whether it
works on the device or has the host step in. Beyond their last bits they may differ by `slack` ε.
"""
@noinline function agrees_with_host(run::F, queue::Queue, slack::Int=0) where {F}
    element = element_bytes(queue.dtype)
    bytes = PROBE_COUNT * PROBE_ENTRIES * element
    probes = Probes(require_on_device(queue, bytes), element)
    agrees = with_allocations() do memory
        found, expected = allocate(memory, UInt8, bytes), allocate(memory, UInt8, bytes)
        for (numbers, on_device) in ((found, true), (expected, false))
            fill_with_squares!(numbers, queue.dtype)
            run_and_wait(queue) do
                upload(queue, probes.data, numbers)
                run(memory, queue, probes, on_device)
                download(queue, numbers, probes.data)
            end
        end
        are_same_numbers(found, expected, queue.dtype, slack)
    end
    ask(queue.caller, FREE, probes.data)
    return agrees
end

"Whether our kernel `name` is sound, by such a `run`."
@inline can_launch(queue::Queue, name::String, run::F, slack::Int=0) where {F} = is_sound(
    () -> agrees_with_host(run, queue, slack), queue, name, "the host does its work, slowly")

as_reals(::Type{T}, bytes::Span{UInt8}) where {T} =
    Span{real(T)}(bytes.data, length(bytes) ÷ sizeof(real(T)))

@noinline fill_with_squares!(bytes::Span{UInt8}, dtype::DType) = with_eltype(dtype) do T
    numbers = as_reals(T, bytes)
    foreach(i -> numbers[i] = (1 + i * i % 1009 % 7)^2, eachindex(numbers))
end

@noinline are_same_numbers(found::Span{UInt8}, expected::Span{UInt8}, dtype::DType, slack::Int) =
    with_eltype(dtype) do T
        x, y = as_reals(T, found), as_reals(T, expected)
        is_close(i) = abs(x[i] - y[i]) <= 4eps(y[i]) + slack * eps(eltype(y))
        all(i -> isnan(y[i]) ? isnan(x[i]) : is_close(i), eachindex(x))
    end
