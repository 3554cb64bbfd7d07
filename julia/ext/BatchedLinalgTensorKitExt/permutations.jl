# A back end of TensorOperations that permutes a tensor by tables of moves, which it plans once for
# each permutation between two spaces. It takes over TensorKit's public functions.

struct Backend <: TO.AbstractBackend end

const DEFAULT = TO.DefaultBackend()

BatchedLinalg.BatchedBackend() = Backend()

Base.show(io::IO, ::Backend) = print(io, "BatchedBackend()")

# Arrays have no blocks to batch, so they get the default.
TO.tensoradd!(C::AbstractArray, A::AbstractArray, p::TO.Index2Tuple, conj::Bool, α::Number,
    β::Number, ::Backend, allocator) = TO.tensoradd!(C, A, p, conj, α, β, DEFAULT, allocator)
TO.tensortrace!(C::AbstractArray, A::AbstractArray, p::TO.Index2Tuple, q::TO.Index2Tuple,
    conj::Bool, α::Number, β::Number, ::Backend, allocator) =
    TO.tensortrace!(C, A, p, q, conj, α, β, DEFAULT, allocator)
TO.tensorcontract!(C::AbstractArray, A::AbstractArray, pA::TO.Index2Tuple, conjA::Bool,
    B::AbstractArray, pB::TO.Index2Tuple, conjB::Bool, pAB::TO.Index2Tuple, α::Number, β::Number,
    ::Backend, allocator) =
    TO.tensorcontract!(C, A, pA, conjA, B, pB, conjB, pAB, α, β, DEFAULT, allocator)

const PERMUTATIONS = Hook(TensorKit, "permutations")

const GradedMap{A} = TensorMap{<:Any,<:GradedSpace,<:Any,<:Any,A}
const Source = Union{TensorMap,AdjointTensorMap}

# Code that names no back end, as PEPSKit's, reaches ours through tensors whose storage is `Routed`.
for (Target, Chosen) in ((GradedMap, Backend), (GradedMap{<:Routed}, TO.DefaultBackend))
    for f! in (:(Base.permute!), :(LinearAlgebra.transpose!))
        @eval $f!(target::$Target, source::Source, p::TO.Index2Tuple, α::Number, β::Number,
            ::$Chosen, allocator) = rearrange!($f!, target, source, (p,), α, β, allocator)
    end
    @eval TensorKit.braid!(target::$Target, source::Source, p::TO.Index2Tuple,
        levels::TO.IndexTuple, α::Number, β::Number, ::$Chosen, allocator) =
        rearrange!(TensorKit.braid!, target, source, (p, levels), α, β, allocator)
    @eval TO.tensoradd!(target::$Target, source::Source, p::TO.Index2Tuple, conjugates::Bool,
        α::Number, β::Number, ::$Chosen, allocator) = conjugates ?
        rearrange!(TO.tensoradd!, target, source', (adjoint_axes(source, p), false), α, β,
            allocator) : rearrange!(TO.tensoradd!, target, source, (p, false), α, β, allocator)
end

"Where the axes `p` of `t` are in its adjoint."
adjoint_axes(t, p) = map(part -> map(i -> i <= numout(t) ? i + numin(t) : i - numout(t), part), p)

"TensorKit's own method of `f!`."
function by_tensorkit!(f!::F, target, source, indices::Tuple, α, β, allocator) where {F}
    general = Tuple{AbstractTensorMap,AbstractTensorMap,map(typeof, indices)...,Number,Number,
        TO.AbstractBackend,Any}
    return invoke(f!, general, target, source, indices..., α, β, DEFAULT, allocator)
end

is_served(target, source, order) = false
is_served(target, source::AdjointTensorMap, order) =
    is_served(target, source', nothing) && !is_in_place(target, source, order)

function is_served(target::TensorMap{T,S}, source::TensorMap{T,S}, order) where {T,S}
    Served = sectorscalartype(sectortype(S)) <: Real ? BlasFloat : Union{ComplexF32,ComplexF64}
    return T <: Served && target.data isa HostVector && source.data isa HostVector &&
        !isempty(target.data) && !is_in_place(target, source, order)
end

"Whether no axis moves, so that TensorKit only has to add."
is_in_place(target, source, order) =
    numout(target) == numout(source) && order == ntuple(identity, numind(source))

function rearrange!(f!::F, target, source, indices::Tuple, α, β, allocator) where {F}
    if !is_lost(PERMUTATIONS) && is_served(target, source, axis_order(indices))
        # The pieces of an adjoint are conjugated views. A copy is cheaper than a plan for those.
        stored = source isa AdjointTensorMap ? copy(source) : source
        plan = get!(() -> checked_plan(f!, target, stored, indices), PLAN_CACHE,
            (f!, space(target), space(stored), indices, scalartype(target)))
        plan isa NoPlan || (add_moved!(target.data, stored.data, plan, α, β); return target)
    end
    seldom(by_tensorkit!, f!, target, source, indices, α, β, allocator)
    return target
end

"TensorKit does this permutation, or says what is wrong with it."
struct NoPlan end

held_bytes(::NoPlan) = 1024

function checked_plan(f!::F, target::TensorMap{T}, source::TensorMap{T}, indices::Tuple) where {F,T}
    order = axis_order(indices)
    length(order) == numind(target) == numind(source) && isperm(order) &&
        all(axis -> space(target, axis) == space(source, order[axis]), eachindex(order)) ||
        return NoPlan()
    tiny(t) = scramble!(zeros(T, shrunk(space(t), 2)))
    expected() = by_tensorkit!(f!, tiny(target), tiny(source), indices, 2, 3, TO.DefaultAllocator())
    function agrees()
        found, given = tiny(target), tiny(source)
        add_moved!(found.data, given.data, plan_permutation(f!, found, given, indices), 2, 3)
        return found ≈ expected()
    end
    kind = (f!, TensorKit.FusionStyle(sectortype(source)))
    return passes(agrees, PERMUTATIONS, kind, () -> expected() isa TensorMap) ?
        plan_permutation(f!, target, source, indices) : NoPlan()
end

function plan_permutation(f!::F, target::TensorMap, source::TensorMap, indices::Tuple) where {F}
    from = map(piece -> permuted(piece, axis_order(indices)), pieces(source))
    return plan_moves(families_of(f!, target, source, indices), from, pieces(target),
        scalartype(target))
end
