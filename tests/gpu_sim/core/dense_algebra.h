// Householder QR and Jacobi SVD and eigh, for T = double or std::complex<double>.
#pragma once
#include <algorithm>
#include <cmath>
#include <complex>
#include <numeric>
#include <vector>

namespace gpusim::dense {

using Complex = std::complex<double>;
constexpr double epsilon = 0x1p-52;
constexpr int max_sweeps = 60;

inline double conjugate(double x) { return x; }
inline Complex conjugate(Complex z) { return std::conj(z); }
inline double abs2(double x) { return x * x; }
inline double abs2(Complex z) { return z.real() * z.real() + z.imag() * z.imag(); }
template <class T> T phase(T z) { return z == T(0) ? T(1) : z / std::abs(z); }

template <class T> struct Matrix {
    int rows = 0, columns = 0;
    std::vector<T> entries;

    Matrix() = default;
    Matrix(int m, int n) : rows(m), columns(n), entries(size_t(m) * n) {}
    T* column(int j) { return entries.data() + size_t(j) * rows; }
    const T* column(int j) const { return entries.data() + size_t(j) * rows; }
    T& operator()(int i, int j) { return column(j)[i]; }
    T operator()(int i, int j) const { return column(j)[i]; }
};

template <class T> Matrix<T> identity(int m, int n) {
    Matrix<T> a(m, n);
    for (int i = 0; i < std::min(m, n); ++i) a(i, i) = 1;
    return a;
}

template <class T> Matrix<T> adjoint(const Matrix<T>& a) {
    Matrix<T> b(a.columns, a.rows);
    for (int j = 0; j < a.columns; ++j)
        for (int i = 0; i < a.rows; ++i) b(j, i) = conjugate(a(i, j));
    return b;
}

template <class T> Matrix<T> product(const Matrix<T>& a, const Matrix<T>& b) {
    Matrix<T> c(a.rows, b.columns);
    for (int j = 0; j < b.columns; ++j)
        for (int l = 0; l < a.columns; ++l)
            for (int i = 0; i < a.rows; ++i) c(i, j) += a(i, l) * b(l, j);
    return c;
}

// Column j of the result is column order[j] of `a`; columns beyond `order` stay.
template <class T> Matrix<T> reordered(const Matrix<T>& a, const std::vector<int>& order) {
    Matrix<T> b = a;
    for (size_t j = 0; j < order.size(); ++j) std::copy_n(a.column(order[j]), a.rows, b.column(j));
    return b;
}

template <class T> T dot(const T* x, const T* y, int n) {
    T sum = 0;
    for (int i = 0; i < n; ++i) sum += conjugate(x[i]) * y[i];
    return sum;
}

// The range of long double makes scaling unnecessary.
template <class T> long double norm(const T* x, size_t n) {
    long double sum = 0;
    for (size_t i = 0; i < n; ++i) {
        long double re = std::real(x[i]), im = std::imag(x[i]);
        sum += re * re + im * im;
    }
    return std::sqrt(sum);
}

inline std::vector<int> order_by(const std::vector<double>& values, bool descending) {
    std::vector<int> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int i, int j) {
        return descending ? values[i] > values[j] : values[i] < values[j];
    });
    return order;
}

// y -= tau v (v' y), where v = (1, tail) has length n.
template <class T> void reflect(const T* tail, int n, T tau, T* y) {
    T weight = tau * (y[0] + dot(tail, y + 1, n - 1));
    y[0] -= weight;
    for (int i = 1; i < n; ++i) y[i] -= weight * tail[i - 1];
}

// As LAPACK's larfg: x becomes (beta, tail of v) with beta real. Returns tau.
template <class T> T make_reflector(T* x, int n) {
    using Wide = std::conditional_t<std::is_same_v<T, double>, long double,
                                    std::complex<long double>>;
    if (norm(x + 1, n - 1) == 0 && std::imag(x[0]) == 0) return 0;
    long double beta = -std::copysign(norm(x, n), (long double)std::real(x[0]));
    Wide alpha = x[0];
    for (int i = 1; i < n; ++i) x[i] = T(Wide(x[i]) / (alpha - beta));
    x[0] = double(beta);
    return T((beta - alpha) / beta);
}

// As LAPACK's geqrf, or geqp3 if `pivots` is given. Returns tau.
template <class T> std::vector<T> factor_qr(Matrix<T>& a, std::vector<int>* pivots = nullptr) {
    std::vector<T> tau(std::min(a.rows, a.columns));
    for (int j = 0; j < int(tau.size()); ++j) {
        int length = a.rows - j;
        if (pivots) {
            std::vector<double> weights;
            for (int l = j; l < a.columns; ++l)
                weights.push_back(std::real(dot(&a(j, l), &a(j, l), length)));
            int best = j + (std::max_element(weights.begin(), weights.end()) - weights.begin());
            if (best != j) std::swap_ranges(a.column(j), a.column(j + 1), a.column(best));
            std::swap((*pivots)[j], (*pivots)[best]);
        }
        tau[j] = make_reflector(&a(j, j), length);
        for (int l = j + 1; l < a.columns; ++l)
            reflect(&a(j, j) + 1, length, conjugate(tau[j]), &a(j, l));
    }
    return tau;
}

template <class T>
Matrix<T> apply_q(const Matrix<T>& reflectors, const std::vector<T>& tau, Matrix<T> b) {
    for (int l = 0; l < b.columns; ++l)
        for (int j = tau.size(); j-- > 0;)
            reflect(reflectors.column(j) + j + 1, b.rows - j, tau[j], &b(j, l));
    return b;
}

// Orthonormal columns in the directions of those of the tall `a`, completed where these have none.
template <class T>
Matrix<T> orthonormalize(Matrix<T> a, int columns, std::vector<double>* lengths = nullptr) {
    std::vector<T> tau = factor_qr(a);
    Matrix<T> phases = identity<T>(a.rows, columns);
    for (int j = 0; j < a.columns; ++j) {
        phases(j, j) = phase(a(j, j));
        if (lengths) lengths->push_back(std::abs(a(j, j)));
    }
    return apply_q(a, tau, phases);
}

// The plane rotation that diagonalises the Hermitian matrix [a g; g' b].
template <class T> struct Rotation {
    double cosine, shift;  // the eigenvalues are a - shift and b + shift
    T sine;

    Rotation(double a, double b, T g) {
        double size = std::abs(g), zeta = (b - a) / (2 * size);
        double tangent = std::copysign(1.0, zeta) / (std::abs(zeta) + std::hypot(1.0, zeta));
        cosine = double(1 / std::sqrt(1 + (long double)tangent * tangent));
        sine = g / size * (cosine * tangent);
        shift = tangent * size;
    }

    void apply(Matrix<T>& a, int p, int q) const {
        T* __restrict x = a.column(p);
        T* __restrict y = a.column(q);
        const T s = sine, s_bar = conjugate(sine);
        const double c = cosine;
        for (int i = 0, n = a.rows; i < n; ++i) {
            T old = x[i];
            x[i] = c * old - s_bar * y[i];
            y[i] = c * y[i] + s * old;
        }
    }
};

// A = left diag(values) right'. For eigh, `right` is empty.
template <class T> struct Decomposition {
    Matrix<T> left, right;
    std::vector<double> values;
    int sweeps = 0;

    void reorder(const std::vector<int>& order) {
        left = reordered(left, order);
        if (right.columns) right = reordered(right, order);
        std::vector<double> old = values;
        for (size_t j = 0; j < order.size(); ++j) values[j] = old[order[j]];
    }
};

// One-sided Jacobi: makes the columns of x orthogonal, and rotates `companion` alike.
template <class T> int orthogonalize_columns(Matrix<T>& x, Matrix<T>& companion) {
    const int n = x.columns;
    const double tolerance = (1 + std::sqrt(n)) * epsilon, negligible = 1e-140;
    auto weight = [&](int j) { return std::real(dot(x.column(j), x.column(j), x.rows)); };
    int sweeps = 0;
    for (bool rotated = true; rotated && sweeps < max_sweeps; ++sweeps) {
        rotated = false;
        std::vector<double> weights(n);
        for (int j = 0; j < n; ++j) weights[j] = weight(j);
        for (int p = 0; p < n; ++p)
            for (int q = p + 1; q < n; ++q) {
                double &a = weights[p], &b = weights[q];
                T g = dot(x.column(p), x.column(q), x.rows);
                if (std::min(a, b) < negligible || abs2(g) <= abs2(tolerance) * a * b) continue;
                Rotation<T> rotation(a, b, g);
                rotation.apply(x, p, q);
                rotation.apply(companion, p, q);
                // The update cancels when a column loses most of its length.
                a = rotation.shift < a / 2 ? a - rotation.shift : weight(p);
                b = -rotation.shift < b / 2 ? b + rotation.shift : weight(q);
                rotated = true;
            }
    }
    return sweeps;
}

// `a` is tall and of norm near 1 or zero. The left factor gets `left_columns` columns.
template <class T> Decomposition<T> svd(Matrix<T> a, int left_columns) {
    const int n = a.columns;
    std::vector<int> pivots(n);
    std::iota(pivots.begin(), pivots.end(), 0);
    std::vector<T> tau = factor_qr(a, &pivots);

    Decomposition<T> r{identity<T>(n, n), Matrix<T>(n, n), {}};
    for (int j = 0; j < n; ++j)
        for (int i = 0; i <= j; ++i) r.right(pivots[j], i) = conjugate(a(i, j));
    r.sweeps = orthogonalize_columns(r.right, r.left);
    for (int j = 0; j < n; ++j) r.values.push_back(norm(r.right.column(j), n));
    r.reorder(order_by(r.values, true));
    r.right = orthonormalize(r.right, n);

    Matrix<T> embedded = identity<T>(a.rows, left_columns), rotations = orthonormalize(r.left, n);
    for (int j = 0; j < n; ++j) std::copy_n(rotations.column(j), n, embedded.column(j));
    r.left = apply_q(a, tau, embedded);
    return r;
}

// Two-sided Jacobi, values ascending. `a` is Hermitian and of norm near 1 or zero.
template <class T> Decomposition<T> eigh(Matrix<T> a) {
    const int n = a.rows;
    const double negligible = epsilon * norm(a.entries.data(), a.entries.size()) / (2 * n);
    Decomposition<T> r{identity<T>(n, n), {}, {}};
    for (bool rotated = true; rotated && r.sweeps < max_sweeps; ++r.sweeps) {
        rotated = false;
        for (int p = 0; p < n; ++p)
            for (int q = p + 1; q < n; ++q) {
                if (abs2(a(p, q)) <= abs2(negligible)) continue;
                double first = std::real(a(p, p)), second = std::real(a(q, q));
                Rotation<T> rotation(first, second, a(p, q));
                rotation.apply(a, p, q);
                rotation.apply(r.left, p, q);
                a(p, q) = a(q, p) = 0;
                a(p, p) = first - rotation.shift;
                a(q, q) = second + rotation.shift;
                for (int i = 0; i < n; ++i) {
                    a(p, i) = conjugate(a(i, p));
                    a(q, i) = conjugate(a(i, q));
                }
                rotated = true;
            }
    }
    for (int j = 0; j < n; ++j) r.values.push_back(std::real(a(j, j)));
    r.reorder(order_by(r.values, false));
    r.left = orthonormalize(r.left, n);
    return r;
}

}  // namespace gpusim::dense
