# Single matrices across the bus, with no kernel of ours. Each copy waits, so this is slow. It is
# how the host takes the place of a kernel that has failed its self-check.

"All memory from the lowest entry to the highest."
function extent(X::View, dtype::DType)
    isempty(X) && return Span{UInt8}()
    down, right = (X.rows - 1) * X.row_stride, (X.cols - 1) * X.col_stride
    return Span{UInt8}(X.data + min(down, 0) + min(right, 0),
        abs(down) + abs(right) + element_bytes(dtype))
end

"A copy of `X` on the host, with the same strides."
@noinline function fetch_matrix(memory::Allocations, queue::Queue, X::View, dtype::DType)
    refuse_capture(queue, MUST_USE_HOST)
    remote = extent(X, dtype)
    copy = allocate(memory, UInt8, length(remote))
    isempty(copy) || run_and_wait(() -> download(queue, copy, remote.data), queue)
    return shifted(X, Int(copy.data) - Int(remote.data))
end

"The same for so many records."
function fetch_records(memory::Allocations, queue::Queue, remote::Ptr{T}, count::Int) where {T}
    records = allocate(memory, T, count)
    run_and_wait(() -> download(queue, records, remote), queue)
    return records
end

"Write `source`, from the host, into `target`. What lies between its entries is written back."
@noinline function store_matrix(memory::Allocations, queue::Queue, target::View, source::View,
    dtype::DType)
    isempty(target) && return
    copy = fetch_matrix(memory, queue, target, dtype)
    copy_entries!(copy, source, dtype)
    run_and_wait(() -> upload(queue, extent(target, dtype).data, extent(copy, dtype)), queue)
end

"On the host. Where the `source` is smaller than the `target`, the rest becomes NaN."
@noinline copy_entries!(target::View, source::View, dtype::DType) = with_eltype(dtype) do T
    for j in 1:target.cols, i in 1:target.rows
        is_inside = i <= source.rows && j <= source.cols
        x = is_inside ? unsafe_load(address(T, source, i, j)) : one(T) * real(T)(NaN)
        unsafe_store!(address(T, target, i, j), x)
    end
end
