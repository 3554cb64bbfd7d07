# Loads and stores of the first lanes of a register, for the ends of rows in a caller's arrays. The
# memory under the other lanes is not touched, and so need not exist.

"The register of this machine for the real parts of `T`."
register_for(::Type{T}) where {T} = lanes_type(real(T), Val(REGISTER_BYTES))

@inline first_lanes(::Type{V}, count::Int) where {V} = at_most(lane_numbers(V, 1), V(count))

"A function in LLVM's language that calls the masked load or store, and its name."
function masked_code(action::String, N::Int, T::Type)
    vector, suffix = llvm_type(N, T), "v$(N)f$(8sizeof(T))"
    pointer, name = VERSION >= v"1.12" ? ("ptr", "llvm.masked.$action.$suffix.p0") :
        ("$vector*", "llvm.masked.$action.$suffix.p0$suffix")
    loads = action == "load"
    result, types = loads ? vector : "void", ["$pointer", "i32", "<$N x i1>"]
    arguments = ["$pointer %p", "i32 1", "<$N x i1> %m"]
    loads ? (push!(types, vector); push!(arguments, "$vector zeroinitializer")) :
        (pushfirst!(types, vector); pushfirst!(arguments, "$vector %2"))
    return """
        declare $result @$name($(join(types, ", ")))
        define $result @entry(i64 %0, <$N x i8> %1$(loads ? "" : ", $vector %2")) alwaysinline {
            %p = inttoptr i64 %0 to $pointer
            %m = trunc <$N x i8> %1 to <$N x i1>
            $(loads ? "%r = " : "")call $result @$name($(join(arguments, ", ")))
            ret $result$(loads ? " %r" : "")
        }""", "entry"
end

"The lanes in `mask` from `address`, and zeros in the others."
@generated masked_load(::Type{Lanes{N,T}}, address::UInt, mask::Mask{N}) where {N,T} =
    llvm_call(masked_code("load", N, T), Lanes{N,T}, :address => address, :mask => mask)

@generated masked_store!(address::UInt, mask::Mask{N}, x::Lanes{N,T}) where {N,T} = llvm_call(
    masked_code("store", N, T), Nothing, :address => address, :mask => mask, :x => x)

"Store the first `count` lanes, at least one. Only AVX-512 is sure to be quick with a mask."
@inline function store_first!(at::Ptr, x::Lanes{N,T}, count::Int) where {N,T}
    if REGISTER_BYTES == 64
        masked_store!(UInt(at), first_lanes(typeof(x), count), x)
    elseif count == N
        unsafe_store!(Ptr{typeof(x)}(at), x)
    elseif N == 2
        unsafe_store!(Ptr{T}(at), lane(x, 1))
    else
        half = shuffle(x, x, Val(N ÷ 2), Val(0), Val(1))
        if count > N ÷ 2
            unsafe_store!(Ptr{typeof(half)}(at), half)
            half = shuffle(x, x, Val(N ÷ 2), Val(N ÷ 2), Val(1))
            at, count = at + sizeof(half), count - N ÷ 2
        end
        store_first!(at, half, count)
    end
    return nothing
end

"Have this address brought into L2, if it exists."
@generated function prefetch(at::Ptr)
    pointer, name = VERSION >= v"1.12" ? ("ptr", "llvm.prefetch.p0") : ("i8*", "llvm.prefetch.p0i8")
    code = """
        declare void @$name($pointer, i32, i32, i32)
        define void @entry(i64 %0) alwaysinline {
            %p = inttoptr i64 %0 to $pointer
            call void @$name($pointer %p, i32 0, i32 2, i32 1)
            ret void
        }"""
    return llvm_call((code, "entry"), Nothing, :(UInt(at)) => UInt)
end

"Complex numbers lie in a register as they do in memory. This exchanges the parts of each."
@inline swap_parts(x::V) where {V<:Lanes} = from_lanes(l -> lane(x, l + (isodd(l) ? 1 : -1)), V)

"`re` in the lanes of real parts, and `im` in the others."
@inline by_parts(::Type{V}, re, im) where {V} = from_lanes(l -> isodd(l) ? re : im, V)

"Multiplies numbers by `factor`, after conjugating them if it `conjugates`."
struct Weight{T}
    factor::T
    conjugates::Bool
end

# A real factor multiplies each part alone, so that an infinite part spreads no NaN.
@inline function (weight::Weight{T})(x::T) where {T}
    x = weight.conjugates ? conj(x) : x
    return isreal(weight.factor) ? real(weight.factor) * x : weight.factor * x
end

@inline function ((; factor, conjugates)::Weight{T})(x::V) where {T,V<:Lanes}
    T <: Real && return x * V(factor)
    x *= by_parts(V, 1, conjugates ? -1 : 1)
    isreal(factor) && return x * V(real(factor))
    return muladd(swap_parts(x), by_parts(V, -imag(factor), imag(factor)), x * V(real(factor)))
end
