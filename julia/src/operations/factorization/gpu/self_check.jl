# Before a method first serves a device and dtype, it has to reproduce known answers. They are
# judged on the host, so the check does not rest on any of our kernels.

"Blocks that share a padded group: singular and tall, wide, and zero. (rows, columns, rank)"
const PROBES = ((8, 5, 3), (4, 7, 4), (3, 3, 0))

tabulated(f::F, m::Int, n::Int) where {F} = ComplexF64[f(i, j) for i in 1:m, j in 1:n]

"X diag(values) Yᴴ, from as many columns as there are values."
composed(X::Matrix, values::Vector{Float64}, Y::Matrix) = tabulated(size(X, 1), size(Y, 1)) do i, j
    sum(l -> X[i, l] * values[l] * conj(Y[j, l]), eachindex(values); init=zero(ComplexF64))
end

"A dense, unitary n×n matrix."
function reflector(dtype::DType, n::Int)
    v = [ComplexF64(l + 1, is_complex(dtype) ? 3 - l : 0) for l in 1:n]
    return tabulated((i, j) -> (i == j) - 2v[i] * conj(v[j]) / sum(abs2, v), n, n)
end

probe_values(block::Int, count::Int) = [3.0 * max(PROBES[block][3] + 1 - l, 0) for l in 1:count]

read_matrix(dtype::DType, view::View) = tabulated(size(view)...) do i, j
    with_eltype(T -> ComplexF64(unsafe_load(address(T, view, i, j))), dtype)
end

function write_probe!(::Type{T}, view::View, block::Int, dtype::DType) where {T}
    m, n = size(view)
    A = composed(reflector(dtype, m), probe_values(block, min(m, n)), reflector(dtype, n))
    for j in 1:n, i in 1:m
        unsafe_store!(address(T, view, i, j), T(T <: Real ? real(A[i, j]) : A[i, j]))
    end
end

"The probes as a batch whose inputs and outputs lie in the buffer at `base`."
function probe_batch(options::Options, base::Ptr{UInt8}, allocations::Allocations)
    inputs, element = allocate(allocations, View, length(PROBES)), element_bytes(options.dtype)
    for (block, (m, n, _)) in enumerate(PROBES)
        inputs[block] = column_major(base, m, options.form.is_hermitian ? m : n, element)
        base += prod(size(inputs[block])) * element
    end
    batch = Batch(options, inputs, allocations)
    stage_outputs!(batch, base)
    return batch
end

"Enough for `probe_batch`."
const PROBE_BYTES = 8192

function is_known_answer(batch::Batch, block::Int, bound::Float64)
    (; form, dtype), values = batch.options, entry(batch.outputs.values, block, NO_VIEW)
    A, X, Y = map(view -> read_matrix(dtype, view),
        (oriented_input(batch, block), oriented_outputs(batch, block)...))
    k, largest = size(X, 2), probe_values(block, 1)[1]
    are_near(x, y, size) = all(i -> abs2(x[i] - y[i]) <= (bound * size)^2, eachindex(x))
    is_orthonormal(Z) = are_near(tabulated((a, b) -> sum(i -> conj(Z[i, a]) * Z[i, b], axes(Z, 1)),
        k, k), tabulated(==, k, k), 1.0)
    known = form.is_hermitian ? reverse(probe_values(block, k)) :
        form.has_values ? probe_values(block, k) : ones(k)
    return is_orthonormal(X) && (!has_two_bases(form) || is_orthonormal(Y)) &&
        are_near(read_matrix(real_dtype(dtype), values), known, largest) &&
        are_near(composed(X, known, form.is_hermitian ? X : map(conj, Y)), A, largest)
end

function is_all_nan(batch::Batch, block::Int)
    return all(FACTOR_ROLES) do factor
        view = entry(batch.outputs[factor], block, NO_VIEW)
        all(isnan, read_matrix(factor_dtype(batch.options.dtype, factor), view))
    end
end

"If the round `defers`, the last probe holds NaN, which all its factors have to show."
function passes_self_check(pipeline::Pipeline, like::Form, position::Int, defers::Bool)
    queue, method = pipeline.queue, pipeline.methods[position]
    form = Form(; like.has_values, like.is_hermitian, by_magnitude=!like.is_hermitian,
        orientation=like.orientation == TALL ? TALL : AS_GIVEN)
    dtype, remote = queue.dtype, require_on_device(queue, PROBE_BYTES)
    probing = Options(form, dtype, AUTO, 1, form.has_values, BOTH_TRIANGLES, false)
    passes = with_allocations() do allocations
        buffer = allocate(allocations, UInt8, PROBE_BYTES; zeroed=true)
        here, there = map(base -> probe_batch(probing, base, allocations), (buffer.data, remote))
        for (block, A) in enumerate(here.inputs)
            with_eltype(T -> write_probe!(T, A, block, dtype), dtype)
        end
        defers && with_eltype(T -> fill_view!(T, here.inputs[end], NaN), dtype)
        run_and_wait(() -> upload(queue, remote, buffer), queue)
        chosen = fill!(allocate(allocations, Int, length(PROBES)), position)
        run_round!(pipeline, there, chosen, defers)
        run_and_wait(() -> download(queue, buffer, remote), queue)
        all(eachindex(here.inputs)) do block
            defers && block == length(PROBES) && return is_all_nan(here, block)
            bound = tolerance(method, dtype) * maximum(size(here.inputs[block]))
            there.status[block] == SUCCESS && return is_known_answer(here, block, bound)
            method.needs_full_rank && PROBES[block][3] < minimum(size(here.inputs[block]))
        end
    end
    ask(queue.caller, FREE, remote)
    return passes
end

"Whether the method at `position` passes its self-check."
function can_serve(pipeline::Pipeline, form::Form, position::Int)
    queue, method = pipeline.queue, pipeline.methods[position]
    return is_sound(queue, method.name, "other drivers take its place") do
        passes = passes_self_check(pipeline, form, position, false)
        passes || method.maker != THE_HOST || fail(DEVICE_FAULT;
            message="not even copies work on GPU " * string(queue.gpu.ordinal))
        passes
    end
end

"Whether a failed block gets NaN without a wait. The method at `position` is ours, and sound."
can_defer(pipeline::Pipeline, form::Form, position::Int) =
    is_sound(() -> passes_self_check(pipeline, form, position, true), pipeline.queue, "fill_failed",
        "calls wait for each block's status")
