# Before a method first serves a device and dtype, it has to reproduce known answers. They are
# judged on the host, so the check does not rest on any of our kernels.

"Blocks that share a padded group: singular and tall, wide, and zero. (rows, columns, rank)"
const PROBES = ((8, 5, 3), (4, 7, 4), (3, 3, 0))

probe_operation(operation::Operation) =
    is_svd(operation) ? SVD_COMPACT : is_eigh(operation) ? EIGH_FULL : QR_COMPACT

"Entry (i, j) of a dense, unitary n×n reflector."
function reflector_entry(dtype::DType, n::Int, i::Int, j::Int)
    v(l) = ComplexF64(l + 1, is_complex(dtype) ? 3 - l : 0)
    return (i == j) - 2v(i) * conj(v(j)) / sum(l -> abs2(v(l)), 1:n)
end

probe_value(rank::Int, l::Int) = l <= rank ? 3.0 * (rank + 1 - l) : 0.0

function probe_entry(dtype::DType, m::Int, n::Int, rank::Int, i::Int, j::Int)
    return sum(1:rank; init=zero(ComplexF64)) do l
        left, right = reflector_entry(dtype, m, i, l), reflector_entry(dtype, n, j, l)
        left * probe_value(rank, l) * conj(right)
    end
end

read_entry(dtype::DType, view::View, i::Int, j::Int=1) =
    with_eltype(T -> ComplexF64(unsafe_load(address(T, view, i, j))), dtype)

write_entry(dtype::DType, view::View, x::ComplexF64, i::Int, j::Int) =
    with_eltype(T -> (unsafe_store!(address(T, view, i, j), T(T <: Real ? real(x) : x)); nothing),
        dtype)

"The probes as a job whose inputs and outputs lie in the buffer at `base`."
function probe_job(options::Options, base::Ptr{UInt8}, allocations::Allocations)
    inputs, element = allocate(allocations, View, length(PROBES)), element_bytes(options.dtype)
    for (block, (m, n, _)) in enumerate(PROBES)
        inputs[block] = column_major(base, m, is_eigh(options.operation) ? m : n, element)
        base += prod(size(inputs[block])) * element
    end
    job = Job(options, inputs, allocations)
    stage_outputs!(job, base)
    return job
end

"Enough for `probe_job`."
const PROBE_BYTES = 8192

function is_known_answer(job::Job, block::Int, bound::Float64)
    (; operation, dtype) = job.options
    (; A, X, Y, values) = Item(job, block)
    rank, k = PROBES[block][3], X.cols
    is_near(x, y, size) = abs2(x - y) <= (bound * size)^2
    known(l) = is_qr(operation) ? 1.0 : probe_value(rank, is_eigh(operation) ? k + 1 - l : l)
    y(j, l) = is_eigh(operation) ? conj(read_entry(dtype, X, j, l)) : read_entry(dtype, Y, j, l)
    product(i, j) = sum(l -> read_entry(dtype, X, i, l) * known(l) * y(j, l), 1:k)
    is_orthonormal(Z) = all(CartesianIndices((k, k))) do index
        a, b = Tuple(index)
        is_near(sum(i -> conj(read_entry(dtype, Z, i, a)) * read_entry(dtype, Z, i, b), 1:Z.rows),
            a == b, 1.0)
    end
    largest = probe_value(rank, 1)
    return is_orthonormal(X) && (!is_svd(operation) || is_orthonormal(Y)) &&
        all(l -> is_near(read_entry(real_dtype(dtype), values, l), known(l), largest),
            1:values.rows) &&
        all(CartesianIndices(size(A))) do index
            is_near(product(index[1], index[2]), read_entry(dtype, A, index[1], index[2]), largest)
        end
end

function passes_self_check(caller::Caller, queue::Queue, options::Options, method::GpuMethod,
    tuning::Tuning)
    dtype = options.dtype
    probing = Options(probe_operation(options.operation), dtype, AUTO, true, 1, BOTH_TRIANGLES,
        false)
    remote = require_on_device(caller, PROBE_BYTES)
    passes = with_allocations() do allocations
        buffer = allocate(allocations, UInt8, PROBE_BYTES; zeroed=true)
        here, there =
            probe_job(probing, buffer.data, allocations), probe_job(probing, remote, allocations)
        for (block, A) in enumerate(here.inputs), j in 1:A.cols, i in 1:A.rows
            write_entry(dtype, A, probe_entry(dtype, A.rows, A.cols, PROBES[block][3], i, j), i, j)
        end
        run_and_wait(() -> upload(queue, remote, buffer), queue)
        run_round!(caller, queue, there,
            fill!(allocate(allocations, GpuMethod, length(PROBES)), method), tuning)
        run_and_wait(() -> download(queue, buffer, remote), queue)
        all(eachindex(here.inputs)) do block
            bound = tolerance(method, dtype) * maximum(size(here.inputs[block]))
            there.status[block] == SUCCESS && return is_known_answer(here, block, bound)
            # gesvda gives up on singular blocks, which then go to the next driver.
            method == CU_GESVDA && PROBES[block][3] < minimum(size(here.inputs[block]))
        end
    end
    free_on_device(caller, remote)
    return passes
end

"Check the methods that have not been checked, and return whether all of those passed."
function check_new_methods!(caller::Caller, queue::Queue, options::Options,
    methods::Span{GpuMethod}, tuning::Tuning)
    for method in methods
        method == NO_METHOD || verdict(queue.gpu, options.dtype, method) == PASSED ||
            check_method!(caller, queue, options, method, tuning) || return false
    end
    return true
end

function check_method!(caller::Caller, queue::Queue, options::Options, method::GpuMethod,
    tuning::Tuning)
    passes = passes_self_check(caller, queue, options, method, tuning)
    subject = "the driver " * method_name(method) * " gives wrong answers on GPU " *
        string(queue.gpu.ordinal)
    passes || method != ON_HOST || fail(DEVICE_FAULT; message=subject * ", so not even copies work")
    queue.gpu.verdicts[Int(options.dtype)+1, Int(method)+1] = passes ? PASSED : FAILED
    passes ||
        warn_of_driver(caller, subject * " in its self-check for this dtype, so other drivers " *
                                     "take its place. Updating the GPU's libraries may mend it.")
    return passes
end
