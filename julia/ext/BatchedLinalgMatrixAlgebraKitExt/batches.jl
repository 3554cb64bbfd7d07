# Versions of MatrixAlgebraKit after 0.6.9 have batched functions of their own, under our names.
# Their batch is a vector of matrices or a stack, and so is each output.

struct Driver <: MAK.Driver end

BatchedLinalg.BatchedDriver() = Driver()

Base.show(io::IO, ::Driver) = print(io, "BatchedDriver()")

const List{T} = AbstractVector{<:AbstractMatrix{T}}
const Matrices, Stack = AbstractVector{<:AbstractMatrix}, AbstractArray{<:Any,3}
const BlasBatch = Union{List{T},AbstractArray{T,3}} where {T<:BlasFloat}

"For each factorization that may have a batched form, the outputs for blocks of differing sizes."
const RAGGED_OUTPUTS = (
    svd_compact=Tuple{Matrices,AbstractVector{<:Diagonal},Matrices},
    svd_full=Tuple{Matrices,Matrices,Matrices},
    svd_vals=AbstractVector{<:AbstractVector},
    eigh_full=Tuple{AbstractVector{<:Diagonal},Matrices},
    eigh_vals=AbstractVector{<:AbstractVector})

"MatrixAlgebraKit's algorithms for those that take a `driver`."
const DRIVEN_ALGORITHMS = (:SafeDivideAndConquer, :DivideAndConquer, :QRIteration, :Bisection,
    :Jacobi, :SVDViaPolar, :RobustRepresentations)

# MatrixAlgebraKit sorts the keywords, and `driver` is the first that these have.
const Driven{Name} = MAK.Algorithm{Name,<:NamedTuple{<:Any,<:Tuple{Driver,Vararg{Any}}}}

"The other keywords tune a method, and the core chooses its own."
as_batched(alg::Driven) = BatchedAlgorithm(; fixgauge=get(alg.kwargs, :fixgauge, true))

as_list(X) = X isa AbstractArray{<:Number} ? collect(eachslice(X; dims=ndims(X))) : X

function factor_batch!(f!::F, A, out, alg::Batched) where {F}
    blocks, outputs = as_list(A), map(as_list, out isa Tuple ? out : (out,))
    isempty(blocks) && all(isempty, outputs) || factor_blocks!(f!, blocks, outputs, alg)
    return out
end

batched_name(f::Symbol, suffix::String="") = Symbol(:batched_, f, suffix)
has_batched(f::Symbol) = isdefined(MAK, batched_name(f, "!"))

"Give methods to the batched functions that this MatrixAlgebraKit has."
function define_batched_methods()
    for f in filter(has_batched, keys(RAGGED_OUTPUTS))
        f!, batched, batched! = Symbol(f, :!), batched_name(f), batched_name(f, "!")
        @eval MAK.$batched!(A::Union{Matrices,Stack}, out, alg::Batched) =
            factor_batch!(MAK.$f!, A, out, alg)
        # The input is left alone, so it needs no copy.
        @eval MAK.$batched(A::BlasBatch, alg::Batched) = MAK.$batched!(A, alg)
        # Each is narrower than one of MatrixAlgebraKit's, which would regroup and pad the blocks.
        for name in DRIVEN_ALGORITHMS,
            (Batch, Out) in ((Matrices, RAGGED_OUTPUTS[f]), (Matrices, Any), (Stack, Any))

            @eval MAK.$batched!(A::$Batch, out::$Out, alg::$(Driven{name})) =
                factor_batch!(MAK.$f!, A, out, as_batched(alg))
        end
    end
    # Its other traits allow ragged batches of any size by default.
    isdefined(MAK, :supports_pointer_batch) &&
        @eval MAK.supports_pointer_batch(::MAK.AbstractAlgorithm, ::Driver, ::Type) = true
end

define_batched_methods()

"Ours, unless the caller names a driver or tunes a method of MatrixAlgebraKit's."
function default_for_batch(f!::F, ::Type{A}; keywords...) where {F,A}
    all(==(:fixgauge), keys(keywords)) && return BatchedAlgorithm(; keywords...)
    return invoke(MAK.default_algorithm, Tuple{F,Type}, f!, A; keywords...)
end

function BatchedLinalg.default_definitions()
    definitions = map(filter(has_batched, keys(RAGGED_OUTPUTS))) do f
        f! = getfield(MAK, batched_name(f, "!"))
        :($MAK.default_algorithm(::typeof($f!), A::Type{<:$BlasBatch}; keywords...) =
            $default_for_batch($f!, A; keywords...))
    end
    return Expr(:block, definitions..., nothing)
end
