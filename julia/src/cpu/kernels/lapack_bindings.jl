# Calls into the LAPACK that Julia ships. LinearAlgebra.LAPACK would allocate on the heap.

using LinearAlgebra.BLAS: BlasInt, libblastrampoline

"""
    lapack(Val(real_name), Val(complex_name), T, arguments...) -> info

Call the routine for element type `T` by Fortran's rules: characters and integers by reference,
then `info`, then the characters' lengths. `nothing` stands for an argument that this type's
routine lacks.
"""
@generated function lapack(::Val{real_name}, ::Val{complex_name}, ::Type{T},
    arguments::Vararg{Any,N}) where {real_name,complex_name,T,N}
    prefix = T <: Real ? (T === Float32 ? "s" : "d") : (T === ComplexF32 ? "c" : "z")
    suffix = BlasInt === Int64 ? "_64_" : "_"
    symbol = Symbol(prefix, T <: Real ? real_name : complex_name, suffix)
    present = [i for i in 1:N if arguments[i] !== Nothing]
    c_type(A) = A === Char ? Ref{UInt8} : A <: Integer ? Ref{BlasInt} : Ptr{Cvoid}
    characters = count(==(Char), arguments)
    types = [map(i -> c_type(arguments[i]), present); Ref{BlasInt}; fill(Csize_t, characters)]
    values = [map(i -> :(arguments[$i]), present); :info; fill(1, characters)]
    return quote
        info = Ref{BlasInt}(0)
        ccall(($(QuoteNode(symbol)), libblastrampoline), Cvoid, ($(types...),), $(values...))
        return Int(info[])
    end
end

@inline lapack(name::Val, ::Type{T}, arguments::Vararg{Any,N}) where {T,N} =
    lapack(name, name, T, arguments...)

if_complex(::Type{<:Real}, argument) = nothing
if_complex(::Type{<:Complex}, argument) = argument

"Workspace, beyond a routine's minimum, that lets it run blocked on an m×n matrix."
blocking_work(m::Int, n::Int) = 64(m + n) + 65 * 64
