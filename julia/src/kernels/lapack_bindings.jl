# Calls into the LAPACK that Julia ships. LinearAlgebra.LAPACK would allocate on the heap.

using LinearAlgebra.BLAS: BlasInt, libblastrampoline

type_letter(T::Type) = T <: Real ? (T === Float32 ? "s" : "d") : (T === ComplexF32 ? "c" : "z")

routine(T::Type, name::Symbol) = Symbol(type_letter(T), name, BlasInt === Int64 ? "_64_" : "_")

"""
    lapack(Val(real_name), Val(complex_name), T, arguments...) -> info

Call the routine for element type `T` by Fortran's rules: characters and integers by reference,
then `info`, then the characters' lengths. `nothing` stands for an argument that this type's
routine lacks.
"""
@generated function lapack(::Val{real_name}, ::Val{complex_name}, ::Type{T},
    arguments::Vararg{Any,N}) where {real_name,complex_name,T,N}
    symbol = routine(T, T <: Real ? real_name : complex_name)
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

"`C = A B`, or `C += A B` if it `adds`. The flag 'C' before a factor takes its adjoint, 'N' not."
function multiply!(C::Tile{T}, a::Char, A::Tile{T}, b::Char, B::Tile{T}, adds::Bool) where {T}
    inner = a == 'N' ? A.cols : A.rows
    gemm(T, a, b, C.rows, C.cols, inner, one(T), A.data, leading_dimension(A), B.data,
        leading_dimension(B), T(adds), C.data, leading_dimension(C))
end

@generated function gemm(::Type{T}, a, b, m, n, k, α, A, lda, B, ldb, β, C, ldc) where {T}
    return :(ccall(($(QuoteNode(routine(T, :gemm))), libblastrampoline), Cvoid,
        (Ref{UInt8}, Ref{UInt8}, Ref{BlasInt}, Ref{BlasInt}, Ref{BlasInt}, Ref{$T}, Ptr{$T},
            Ref{BlasInt}, Ptr{$T}, Ref{BlasInt}, Ref{$T}, Ptr{$T}, Ref{BlasInt}, Csize_t, Csize_t),
        a, b, m, n, k, α, A, lda, B, ldb, β, C, ldc, 1, 1))
end

@generated function gemv(::Type{T}, a, m, n, α, A, lda, x, x_step, β, y, y_step) where {T}
    return :(ccall(($(QuoteNode(routine(T, :gemv))), libblastrampoline), Cvoid,
        (Ref{UInt8}, Ref{BlasInt}, Ref{BlasInt}, Ref{$T}, Ptr{$T}, Ref{BlasInt}, Ptr{$T},
            Ref{BlasInt}, Ref{$T}, Ptr{$T}, Ref{BlasInt}, Csize_t),
        a, m, n, α, A, lda, x, x_step, β, y, y_step, 1))
end

"xᵀ y, or xᴴ y if it `conjugates`. By CBLAS, since Fortran compilers return it in different ways."
@generated function blas_dot(::Type{T}, ::Val{conjugates}, n, x, x_step, y,
    y_step) where {T,conjugates}
    name = T <: Real ? :dot : conjugates ? :dotc_sub : :dotu_sub
    symbol = QuoteNode(Symbol(:cblas_, type_letter(T), name, BlasInt === Int64 ? "64_" : ""))
    T <: Real && return :(ccall(($symbol, libblastrampoline), $T,
        (BlasInt, Ptr{$T}, BlasInt, Ptr{$T}, BlasInt), n, x, x_step, y, y_step))
    return quote
        result = Ref{$T}()
        ccall(($symbol, libblastrampoline), Cvoid,
            (BlasInt, Ptr{$T}, BlasInt, Ptr{$T}, BlasInt, Ref{$T}), n, x, x_step, y, y_step, result)
        return result[]
    end
end

if_complex(::Type{<:Real}, argument) = nothing
if_complex(::Type{<:Complex}, argument) = argument

"""
Workspace that lets a routine run on an m×n matrix, and blocked if that is wide enough to gain. A
thin matrix has no use for a panel of more columns than its own.
"""
blocking_work(m::Int, n::Int) = clamp(min(m, n) ÷ 4, 1, 64) * (m + n) + 65 * 64
