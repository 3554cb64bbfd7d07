"The public factorizations with their operations, for tests that run over all of them."
module Families

using BatchedLinalg
using BatchedLinalg.Operations.Factorizations: Family, HostTuning, Tuning

export FUNCTIONS, HostTuning, LARGE_BLOCKS, Tuning, has_vectors, is_eigh, is_full, is_polar, is_qr,
    is_svd, is_truncating, name_of, tuned

name_of(operation) = string(operation.description.name)
is_svd(operation) = startswith(name_of(operation), "svd")
is_eigh(operation) = startswith(name_of(operation), "eigh")
is_qr(operation) = startswith(name_of(operation), r"qr|lq")
is_polar(operation) = endswith(name_of(operation), "polar")
is_full(operation) = endswith(name_of(operation), "full")
is_truncating(operation) = endswith(name_of(operation), "trunc")
has_vectors(operation) = !endswith(name_of(operation), "vals")

"Those whose kernels a `Family` has. The others have tests of their own."
const FUNCTIONS = filter(sort!(collect(BatchedLinalg.FUNCTIONS); by=nameof ∘ first)) do pair
    any(is_kind -> is_kind(pair.second), (is_svd, is_eigh, is_qr, is_polar))
end

"It leads small blocks to the kernels for those that no panel takes."
const LARGE_BLOCKS = HostTuning(lanes_side=0, panel_side=0, pausing_side=typemax(Int))

"The same operation with another tuning, wherever it holds one."
tuned(::Tuning, tuning::Tuning) = tuning
tuned(other, ::Tuning) = other
function tuned(holder::Union{BatchedLinalg.Operation,Family}, tuning::Tuning)
    fields = (tuned(getfield(holder, name), tuning) for name in propertynames(holder))
    return Base.typename(typeof(holder)).wrapper(fields...)
end

end
