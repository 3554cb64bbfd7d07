// The element type. One source serves both vendors and all four types: the compiler is given REAL
// and IS_COMPLEX, and the files of a `Program` (see compiler.jl) one after another.

#define DEVICE __device__ __forceinline__

typedef REAL Real;
typedef long long Long;

constexpr bool IS_SINGLE = sizeof(Real) == 4;
constexpr Real EPSILON = IS_SINGLE ? 0x1p-23 : 0x1p-52;
// The smallest number that underflow has not robbed of accuracy.
constexpr Real SAFE_MINIMUM = IS_SINGLE ? 0x1p-103 : 0x1p-970;

DEVICE Real abs2(Real x) { return x * x; }
DEVICE Real not_a_number() { return sqrt(Real(-1)); }

#if IS_COMPLEX

struct alignas(2 * sizeof(Real)) Scalar {
    Real re, im;
};

DEVICE Scalar from_real(Real x) { return {x, 0}; }
DEVICE Real real_part(Scalar x) { return x.re; }
DEVICE Scalar conjugate(Scalar x) { return {x.re, -x.im}; }
DEVICE Scalar operator+(Scalar a, Scalar b) { return {a.re + b.re, a.im + b.im}; }
DEVICE Scalar operator-(Scalar a, Scalar b) { return {a.re - b.re, a.im - b.im}; }
DEVICE Scalar operator*(Scalar a, Real b) { return {a.re * b, a.im * b}; }
DEVICE Scalar operator*(Scalar a, Scalar b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
DEVICE Scalar multiply_add(Scalar a, Scalar b, Scalar c) {
    return {fma(a.re, b.re, fma(-a.im, b.im, c.re)), fma(a.re, b.im, fma(a.im, b.re, c.im))};
}
DEVICE Real abs2(Scalar x) { return x.re * x.re + x.im * x.im; }
DEVICE Real modulus(Scalar x) { return hypot(x.re, x.im); }
DEVICE Real largest_part(Scalar x) { return fmax(fabs(x.re), fabs(x.im)); }
DEVICE bool is_finite(Scalar x) { return isfinite(x.re) && isfinite(x.im); }

// A caller's array may be aligned to its parts only.
DEVICE Scalar read_parts(const Real* parts) { return {parts[0], parts[1]}; }
DEVICE void write_parts(Real* parts, Scalar x) { parts[0] = x.re, parts[1] = x.im; }

#else

typedef Real Scalar;

DEVICE Scalar from_real(Real x) { return x; }
DEVICE Real real_part(Scalar x) { return x; }
DEVICE Scalar conjugate(Scalar x) { return x; }
DEVICE Scalar multiply_add(Scalar a, Scalar b, Scalar c) { return fma(a, b, c); }
DEVICE Real modulus(Scalar x) { return fabs(x); }
DEVICE Real largest_part(Scalar x) { return fabs(x); }
DEVICE bool is_finite(Scalar x) { return isfinite(x); }
DEVICE Scalar read_parts(const Real* parts) { return *parts; }
DEVICE void write_parts(Real* parts, Scalar x) { *parts = x; }

#endif

// A power of two in two halves: as one factor it could overflow.
struct Scale {
    Real first, second;

    template <class Number> DEVICE Number operator()(Number x) const { return x * first * second; }
};

DEVICE Scale power_of_two(int exponent) {
    return {ldexp(Real(1), exponent / 2), ldexp(Real(1), exponent - exponent / 2)};
}

// A real factor multiplies each part alone, so that an infinite part spreads no NaN.
struct Factor {
    double re, im;

    DEVICE bool is_zero() const { return Real(re) == 0 && Real(im) == 0; }
    DEVICE Scalar times(Scalar x) const {
        const Real parts[] = {Real(re), Real(im)};
        return im == 0 ? x * parts[0] : x * read_parts(parts);
    }
};
