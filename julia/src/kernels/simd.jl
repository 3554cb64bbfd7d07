# SIMD numbers. A kernel written for a number type `V` factors one matrix when `V` is a plain
# float, and one matrix per lane when it is `Lanes` or `Complex{Lanes}`. Branches become `select`.

const CPU_TARGET = unsafe_string(Base.JLOptions().cpu_target)

"The register's bytes if all code is compiled for one level of x86-64, as a wheel's is, and else 0."
const LEVEL_BYTES = ';' in CPU_TARGET ? 0 :
    startswith(CPU_TARGET, "x86-64-v4") ? 64 : startswith(CPU_TARGET, "x86-64-v3") ? 32 : 0

"Bytes in a SIMD register of that level, or else of the machine that compiles this code."
const REGISTER_BYTES = let cpu = Base.BinaryPlatforms.CPUID
    if LEVEL_BYTES > 0
        LEVEL_BYTES
    elseif Sys.ARCH !== :x86_64
        16
    elseif cpu.test_cpu_feature(cpu.JL_X86_avx512f)
        64
    else
        cpu.test_cpu_feature(cpu.JL_X86_avx2) ? 32 : 16
    end
end

"Whether all code is compiled for a CPU with these registers, and may name its instructions."
const COMPILES_NATIVELY = CPU_TARGET == "native" || LEVEL_BYTES > 0

const HardwareFloat = Union{Float32,Float64}
const Register{N,T} = NTuple{N,VecElement{T}}

struct Lanes{N,T<:HardwareFloat} <: Real
    register::Register{N,T}
    Lanes{N,T}(register::Register{N,T}) where {N,T} = new{N,T}(register)
end

"One truth value per lane."
struct Mask{N}
    register::Register{N,Bool}
end

"Build the number of type `V` whose lane `i` is `f(i)`."
@inline from_lanes(f::F, ::Type{Lanes{N,T}}) where {F,N,T} =
    Lanes{N,T}(ntuple(i -> VecElement(convert(T, f(i))), Val(N)))
@inline from_lanes(f::F, ::Type{T}) where {F,T<:HardwareFloat} = convert(T, f(1))

@inline (::Type{Lanes{N,T}})(x::Union{Int,Bool,HardwareFloat}) where {N,T} =
    from_lanes(Returns(x), Lanes{N,T})

"The number type that holds as many `T` as a register of `bytes` has lanes."
lanes_type(::Type{T}, ::Val{bytes}) where {T<:HardwareFloat,bytes} = Lanes{bytes ÷ sizeof(T),T}
lanes_type(::Type{Complex{T}}, bytes::Val) where {T} = Complex{lanes_type(T, bytes)}

lane_count(::Type{<:HardwareFloat}) = 1
lane_count(::Type{<:Lanes{N}}) where {N} = N
lane_count(::Type{Complex{V}}) where {V} = lane_count(V)

scalar_type(::Type{T}) where {T<:HardwareFloat} = T
scalar_type(::Type{Lanes{N,T}}) where {N,T} = T
scalar_type(::Type{Complex{V}}) where {V} = Complex{scalar_type(V)}

float_type(::Type{V}) where {V} = real(scalar_type(V))

@inline lane(x::Union{Lanes,Mask}, i::Int) = @inbounds x.register[i].value
@inline lane(x::Union{HardwareFloat,Bool}, ::Int) = x
@inline lane(x::Complex, i::Int) = Complex(lane(x.re, i), lane(x.im, i))

llvm_type(N, T) = "<$N x $(T === Float32 ? "float" : "double")>"

"An inlined call of this LLVM `code`, on the registers of the arguments with these names and types."
function llvm_call(code, Result::Type, arguments::Pair...)
    raw(X) = X <: Union{Lanes,Mask} ? fieldtype(X, :register) : X
    registers = (raw(X) === X ? name : :($name.register) for (name, X) in arguments)
    types = Tuple{map(raw ∘ last, arguments)...}
    call = :(Base.llvmcall($code, $(raw(Result)), $types, $(registers...)))
    return :(@inline; $(raw(Result) === Result ? call : :($Result($call))))
end

@generated instruction(::Val{name}, a::Lanes{N,T}, b::Lanes{N,T}) where {name,N,T} = llvm_call(
    "%r = $name $(llvm_type(N, T)) %0, %1\nret $(llvm_type(N, T)) %r", a, :a => a, :b => b)

@generated instruction(::Val{name}, a::Mask{N}, b::Mask{N}) where {name,N} =
    llvm_call("%r = $name <$N x i8> %0, %1\nret <$N x i8> %r", a, :a => a, :b => b)

@generated function intrinsic(::Val{name}, xs::Vararg{Lanes{N,T},K}) where {name,N,T,K}
    symbol, R = "llvm.$name.v$(N)f$(8sizeof(T))", Register{N,T}
    arguments = [:(xs[$i].register) for i in 1:K]
    return :(@inline;
        Lanes{N,T}(ccall($symbol, llvmcall, $R, ($(fill(R, K)...),), $(arguments...))))
end

@generated compare(::Val{test}, a::Lanes{N,T}, b::Lanes{N,T}) where {test,N,T} = llvm_call("""
    %c = fcmp $test $(llvm_type(N, T)) %0, %1
    %r = zext <$N x i1> %c to <$N x i8>
    ret <$N x i8> %r""", Mask{N}, :a => a, :b => b)

@generated select(mask::Mask{N}, a::Lanes{N,T}, b::Lanes{N,T}) where {N,T} = llvm_call("""
    %c = trunc <$N x i8> %0 to <$N x i1>
    %r = select <$N x i1> %c, $(llvm_type(N, T)) %1, $(llvm_type(N, T)) %2
    ret $(llvm_type(N, T)) %r""", a, :mask => mask, :a => a, :b => b)

@inline select(mask::Bool, a::T, b::T) where {T<:HardwareFloat} = ifelse(mask, a, b)
@inline select(mask, a::Complex, b::Complex) =
    Complex(select(mask, a.re, b.re), select(mask, a.im, b.im))

@inline Base.:+(a::V, b::V) where {V<:Lanes} = instruction(Val(:fadd), a, b)
@inline Base.:-(a::V, b::V) where {V<:Lanes} = instruction(Val(:fsub), a, b)
@inline Base.:*(a::V, b::V) where {V<:Lanes} = instruction(Val(:fmul), a, b)
@inline Base.:/(a::V, b::V) where {V<:Lanes} = instruction(Val(:fdiv), a, b)
@inline Base.:-(a::V) where {V<:Lanes} = V(-0.0) - a
@inline Base.muladd(a::V, b::V, c::V) where {V<:Lanes} = intrinsic(Val(:fmuladd), a, b, c)
@inline Base.copysign(a::V, b::V) where {V<:Lanes} = intrinsic(Val(:copysign), a, b)
@inline Base.sqrt(a::Lanes) = intrinsic(Val(:sqrt), a)
@inline Base.abs(a::Lanes) = intrinsic(Val(:fabs), a)
@inline Base.zero(::Type{V}) where {V<:Lanes} = V(0)
@inline Base.one(::Type{V}) where {V<:Lanes} = V(1)

"1 / √x to about an ulp, for a normal x."
@inline inverse_sqrt(x::V) where {V} = one(V) / sqrt(x)

# AVX-512's divider is slow. Its 14-bit estimate and a series in the defect take half the time.
if REGISTER_BYTES == 64 && COMPILES_NATIVELY
    @inline function inverse_sqrt(x::Lanes{8,Float64})
        V = typeof(x)
        y = V(ccall("llvm.x86.avx512.rsqrt14.pd.512", llvmcall, Register{8,Float64},
            (Register{8,Float64}, Register{8,Float64}, UInt8), x.register, x.register, 0xff))
        δ = muladd(-(x * y), y, one(V))
        series = muladd(δ * δ, muladd(δ, V(35 / 128), V(5 / 16)), muladd(δ, V(3 / 8), V(1 / 2)))
        return muladd(y * δ, series, y)
    end
end

# Named rather than `<`, `<=` and `==`: Base relies on those giving a `Bool` for every `Real`.
@inline below(a::V, b::V) where {V<:Lanes} = compare(Val(:olt), a, b)
@inline at_most(a::V, b::V) where {V<:Lanes} = compare(Val(:ole), a, b)
@inline same(a::V, b::V) where {V<:Lanes} = compare(Val(:oeq), a, b)
@inline below(a::T, b::T) where {T<:HardwareFloat} = a < b
@inline at_most(a::T, b::T) where {T<:HardwareFloat} = a <= b
@inline same(a::T, b::T) where {T<:HardwareFloat} = a == b

@inline Base.:&(a::M, b::M) where {M<:Mask} = instruction(Val(:and), a, b)
@inline Base.:|(a::M, b::M) where {M<:Mask} = instruction(Val(:or), a, b)
@inline not(a::Mask{N}) where {N} =
    instruction(Val(:xor), a, Mask{N}(ntuple(Returns(VecElement(true)), Val(N))))
@inline not(a::Bool) = !a

@inline any_lane(mask::Bool) = mask

@generated any_lane(mask::Mask{N}) where {N} = llvm_call("""
    %c = trunc <$N x i8> %0 to <$N x i1>
    %b = bitcast <$N x i1> %c to i$N
    %a = icmp ne i$N %b, 0
    %r = zext i1 %a to i8
    ret i8 %r""", Bool, :mask => mask)

@inline larger(a, b) = select(below(a, b), b, a)
@inline smaller(a, b) = select(below(b, a), b, a)
@inline reduce_lanes(op::F, x::Lanes{N}) where {F,N} = reduce(op, ntuple(i -> lane(x, i), Val(N)))

"The sum of the lanes, by halves."
@inline sum_lanes(x::Lanes{2}) = lane(x, 1) + lane(x, 2)
@inline sum_lanes(x::Lanes{N,T}) where {N,T} = sum_lanes(
    from_lanes(i -> lane(x, i), Lanes{N ÷ 2,T}) +
    from_lanes(i -> lane(x, i + N ÷ 2), Lanes{N ÷ 2,T}))
@inline sum_lanes(x::Complex) = Complex(sum_lanes(x.re), sum_lanes(x.im))

"The scalar `x` in every lane."
@inline splat(::Type{V}, x::Real) where {V} = real(V)(x)
@inline splat(::Type{V}, x::Complex) where {V} = Complex(splat(V, x.re), splat(V, x.im))

"The numbers that the lanes of the `index`th register have, counting through all registers."
@inline lane_numbers(::Type{V}, index::Int) where {V} =
    from_lanes(identity, real(V)) + real(V)((index - 1) * lane_count(V))

"The register, and the lane in it, that holds number `i`."
@inline register_of(::Type{V}, i::Int) where {V} = ((i - 1) >> trailing_zeros(lane_count(V))) + 1
@inline lane_of(::Type{V}, i::Int) where {V} = (i - 1) & (lane_count(V) - 1) + 1

# Base's complex product is too large for Julia to inline by itself.
@inline Base.:*(a::Complex{V}, b::Complex{V}) where {V<:Lanes} =
    Complex(muladd(a.re, b.re, -a.im * b.im), muladd(a.re, b.im, a.im * b.re))

"`a * b + c`, with every product fused."
@inline madd(a::Real, b::Real, c::Real) = muladd(a, b, c)
@inline madd(a::Real, b::Complex, c::Complex) =
    Complex(muladd(a, b.re, c.re), muladd(a, b.im, c.im))
@inline madd(a::Complex, b::Complex, c::Complex) = Complex(
    muladd(a.re, b.re, muladd(-a.im, b.im, c.re)), muladd(a.re, b.im, muladd(a.im, b.re, c.im)))

@inline add_abs2(x::Real, sum) = muladd(x, x, sum)
@inline add_abs2(x::Complex, sum) = muladd(x.re, x.re, muladd(x.im, x.im, sum))

"`abs`, for numbers whose squares cannot overflow."
@inline modulus(x::Real) = abs(x)
@inline modulus(x::Complex) = sqrt(abs2(x))

@inline largest_part(x::Real) = abs(x)
@inline largest_part(x::Complex) = larger(abs(x.re), abs(x.im))

"The real number `x` as a `V`."
@inline embed(::Type{<:Real}, x) = x
@inline embed(::Type{<:Complex}, x) = Complex(x, zero(x))

"The smallest sum of squares that underflow has not robbed of accuracy."
safe_square(::Type{V}) where {V} = real(V)(floatmin(float_type(V)) / eps(float_type(V)))

epsilon(::Type{V}) where {V} = real(V)(eps(float_type(V)))

# Julia copies a struct from memory through the stack, in pieces, but loads a bare register whole.
@inline Base.unsafe_load(p::Ptr{Lanes{N,T}}, i::Integer=1) where {N,T} =
    Lanes{N,T}(unsafe_load(Ptr{Register{N,T}}(p), i))
@inline Base.unsafe_store!(p::Ptr{Lanes{N,T}}, x::Lanes{N,T}, i::Integer=1) where {N,T} =
    unsafe_store!(Ptr{Register{N,T}}(p), x.register, i)

# In memory a complex number is a register of real parts, then one of imaginary parts.
@inline Base.unsafe_load(p::Ptr{Complex{V}}, i::Integer=1) where {V<:Lanes} =
    Complex(unsafe_load(Ptr{V}(p), 2i - 1), unsafe_load(Ptr{V}(p), 2i))
@inline function Base.unsafe_store!(p::Ptr{Complex{V}}, x::Complex{V},
    i::Integer=1) where {V<:Lanes}
    unsafe_store!(Ptr{V}(p), x.re, 2i - 1)
    unsafe_store!(Ptr{V}(p), x.im, 2i)
end

@inline load_lane(p::Ptr{V}, i::Int) where {V<:Real} = unsafe_load(Ptr{scalar_type(V)}(p), i)
@inline load_lane(p::Ptr{Complex{V}}, i::Int) where {V} =
    Complex(load_lane(Ptr{V}(p), i), load_lane(Ptr{V}(p) + sizeof(V), i))

@inline store_lane!(p::Ptr{V}, x, i::Int) where {V<:Real} =
    unsafe_store!(Ptr{scalar_type(V)}(p), x, i)
@inline function store_lane!(p::Ptr{Complex{V}}, x, i::Int) where {V}
    store_lane!(Ptr{V}(p), real(x), i)
    store_lane!(Ptr{V}(p) + sizeof(V), imag(x), i)
end
