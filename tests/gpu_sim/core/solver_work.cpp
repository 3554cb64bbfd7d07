#include "solver_work.h"

#include "dense_algebra.h"

namespace gpusim {
namespace {
using namespace dense;

// The injected faults that one call has used up.
class CallFaults {
public:
    explicit CallFaults(const string& driver) {
        for (Fault& fault : ledger().faults) {
            if (fault.driver != driver || fault.calls == 0) continue;
            if (fault.calls > 0) --fault.calls;
            faults.push_back(fault);
        }
    }

    bool strike(const char* kind, int64_t matrix) const {
        for (const Fault& fault : faults)
            if (fault.kind == kind && (fault.matrix < 0 || fault.matrix == matrix)) {
                count("faults_struck");
                return true;
            }
        return false;
    }

private:
    std::vector<Fault> faults;
};

template <class T> T from_parts(double re, [[maybe_unused]] double im) {
    if constexpr (std::is_same_v<T, double>) return re;
    else return {re, im};
}

template <class T> Matrix<T> load(const Operand& x, int64_t matrix) {
    Matrix<T> a(x.rows, x.columns);
    for (int j = 0; j < a.columns; ++j)
        for (int i = 0; i < a.rows; ++i) {
            const char* entry = x.at(matrix, i, j);
            auto part = [&](int p) {
                return x.type.real_bytes == 4 ? ((float*)entry)[p] : ((double*)entry)[p];
            };
            a(i, j) = from_parts<T>(part(0), x.type.is_complex ? part(1) : 0);
        }
    return a;
}

// Writes as many leading entries as the operand holds, whatever shape they came from.
template <class T> void store(const Operand& x, int64_t matrix, const std::vector<T>& entries) {
    for (int64_t j = 0; j < x.columns; ++j)
        for (int64_t i = 0; i < x.rows; ++i) {
            char* entry = x.at(matrix, i, j);
            T value = entries[j * x.rows + i];
            for (int p = 0; p <= x.type.is_complex; ++p) {
                double part = p ? std::imag(value) : std::real(value);
                if (x.type.real_bytes == 4) ((float*)entry)[p] = part;
                else ((double*)entry)[p] = part;
            }
        }
}

void destroy(const Operand& x, int64_t matrix) {
    store(x, matrix, std::vector<Complex>(x.rows * x.columns, {NAN, NAN}));
}

template <class T> bool is_finite(const Matrix<T>& a) {
    return std::isfinite(norm(a.entries.data(), a.entries.size()));
}

// Scales `a` to a norm near 1. Returns the exponent that undoes it.
template <class T> int normalize(Matrix<T>& a) {
    int exponent;
    std::frexp(norm(a.entries.data(), a.entries.size()), &exponent);
    for (T& z : a.entries)
        z = from_parts<T>(std::ldexp(std::real(z), -exponent), std::ldexp(std::imag(z), -exponent));
    return exponent;
}

template <class T> T random_entry() {
    auto uniform = [] { return int64_t(random_bits()) * 0x1p-63; };
    double re = uniform();
    return from_parts<T>(re, uniform());
}

// A product of a few random reflectors: dense, yet cheap to apply.
template <class T> class RandomUnitary {
public:
    explicit RandomUnitary(int n, bool is_right = false) : reflectors(n, std::min(n, 3)) {
        ledger().random_state = 2 * n + is_right;  // the real solvers repeat their bits too
        for (T& z : reflectors.entries) z = random_entry<T>();
        tau = factor_qr(reflectors);
    }

    Matrix<T> times(const Matrix<T>& a) const { return apply_q(reflectors, tau, a); }

    Matrix<T> adjoint_times(Matrix<T> a) const {
        for (int l = 0; l < a.columns; ++l)
            for (int j = 0; j < int(tau.size()); ++j)
                reflect(reflectors.column(j) + j + 1, a.rows - j, conjugate(tau[j]), &a(j, l));
        return a;
    }

private:
    Matrix<T> reflectors;
    std::vector<T> tau;
};

// L' A R
template <class T>
Matrix<T> rotated(const RandomUnitary<T>& l, const Matrix<T>& a, const RandomUnitary<T>& r) {
    return l.adjoint_times(adjoint(r.adjoint_times(adjoint(a))));
}

// Takes the freedom that is left to a correct solver: phases, and order unless it must sort.
template <class T> void scramble(Decomposition<T>& d, bool sorted) {
    for (int j = 0; j < int(d.values.size()); ++j) {
        T factor = phase(random_entry<T>());
        for (int i = 0; i < d.left.rows; ++i) d.left(i, j) *= factor;
        for (int i = 0; i < d.right.rows; ++i) d.right(i, j) *= factor;
    }
    if (sorted) return;
    std::vector<int> order = order_by(d.values, true);
    shuffle(order);
    d.reorder(order);
}

template <class T>
Decomposition<T> gram_svd(const Matrix<T>& a, int left_columns, const SvdWork& w) {
    Matrix<T> gram = product(adjoint(a), a);
    for (T& z : gram.entries) {
        if (w.a.type.real_bytes == 4) z = from_parts<T>(float(std::real(z)), float(std::imag(z)));
        z = -z;
    }
    Decomposition<T> eigen = eigh(gram), d{product(a, eigen.left), eigen.left, {}, eigen.sweeps};
    if (w.method == SvdMethod::gram_then_qr) {
        d.left = orthonormalize(d.left, left_columns, &d.values);
        return d;
    }
    for (int j = 0; j < a.columns; ++j) {
        d.values.push_back(std::sqrt(std::max(0.0, -eigen.values[j])));
        for (int i = 0; i < a.rows && d.values[j] > 0; ++i) d.left(i, j) /= d.values[j];
    }
    return d;
}

template <class T> Decomposition<T> rotating_svd(Matrix<T> a, const SvdWork& w) {
    bool wide = a.rows < a.columns;
    if (wide) a = adjoint(a);
    int wanted = !wide ? w.u.columns : w.v_is_adjoint ? w.v.rows : w.v.columns;
    int left_columns = std::max(wanted, a.columns);
    RandomUnitary<T> l(a.rows), r(a.columns, true);
    a = rotated(l, a, r);
    auto d = w.method == SvdMethod::stable ? svd(a, left_columns) : gram_svd(a, left_columns, w);
    d.left = l.times(d.left);
    d.right = r.times(d.right);
    if (wide) std::swap(d.left, d.right);
    return d;
}

template <class T> void make_wrong(Matrix<T>& vectors) {
    vectors = RandomUnitary<T>(vectors.rows).times(vectors);
}

template <class T> void make_skewed(Matrix<T>& vectors, int k) {
    for (int i = 0; i < vectors.rows; ++i) vectors(i, k - 1) += vectors(i, 0) * 0.25;
}

template <class T> void apply_silent_faults(Matrix<T>& x, int k, const CallFaults& f, int64_t b) {
    if (f.strike("wrong_vectors", b)) make_wrong(x);
    if (f.strike("skewed_vectors", b)) make_skewed(x, k);
}

// A failed solve leaves plausible, finite and wrong results.
template <class T>
void report(Decomposition<T>& d, const Convergence& c, const CallFaults& faults, int64_t b) {
    bool failed = faults.strike("info", b) || d.sweeps > c.max_sweeps;
    c.info[b] = failed ? c.failure_code : 0;
    if (!failed) return;
    make_wrong(d.left);
    for (double& value : d.values) value *= 0.75;
}

bool has_close_values(const std::vector<double>& s) {
    for (size_t j = 1; j < s.size(); ++j)
        if (s[j] > 1e-3 * s[0] && s[j - 1] - s[j] < 1e-6 * s[j]) return true;
    return false;
}

template <class T>
void solve_svd(const SvdWork& w, const CallFaults& f, int64_t b, Device& device) {
    Matrix<T> a = load<T>(w.a, b);
    const int k = w.s.rows;
    if (!w.keeps_a) destroy(w.a, b);
    if (w.found_count) w.found_count[b] = k;
    w.convergence.info[b] = is_finite(a) ? 0 : w.convergence.failure_code;
    if (k == 0 || w.convergence.info[b]) return;

    int exponent = normalize(a);
    Decomposition<T> d = rotating_svd(a, w);
    if (w.close_values_kill_context && has_close_values(d.values))
        device.latent_error = int(Error::illegal_address);
    scramble(d, w.convergence.sorted);
    for (int j = k - 1; w.skews_small && j > 0 && d.values[j] < 1e-6 * d.values[0]; --j) {
        const double share = std::min(0.25, 1e-16 * d.values[0] / d.values[j]);
        for (int i = 0; i < d.left.rows; ++i) d.left(i, j) += d.left(i, j - 1) * share;
    }
    report(d, w.convergence, f, b);
    apply_silent_faults(d.left, k, f, b);
    if (w.found_count && f.strike("too_few_vectors", b)) {
        w.found_count[b] = k - 1;
        for (Matrix<T>* x : {&d.left, &d.right}) std::fill_n(x->column(k - 1), x->rows, T(0));
    }
    for (double& value : d.values) value = std::ldexp(value, exponent) + w.perturbation;
    store(w.s, b, d.values);
    store(w.u, b, d.left.entries);
    d.right.columns = w.v_is_adjoint ? w.v.rows : w.v.columns;
    bool as_adjoint = w.v_is_adjoint != f.strike("other_convention", b);
    store(w.v, b, as_adjoint ? adjoint(d.right).entries : d.right.entries);
}

template <class T> void solve_eigh(const EighWork& w, const CallFaults& f, int64_t b) {
    Matrix<T> a = load<T>(w.a, b);
    const int n = a.rows;
    destroy(w.a, b);
    for (int j = 0; j < n; ++j) {
        a(j, j) = std::real(a(j, j));
        for (int i = j + 1; i < n; ++i) {
            if (w.lower) a(j, i) = conjugate(a(i, j));
            else a(i, j) = conjugate(a(j, i));
        }
    }
    w.convergence.info[b] = is_finite(a) ? 0 : w.convergence.failure_code;
    if (n == 0 || w.convergence.info[b]) return;

    int exponent = normalize(a);
    RandomUnitary<T> rotation(n);
    Decomposition<T> d = eigh(rotated(rotation, a, rotation));
    d.left = rotation.times(d.left);
    scramble(d, w.convergence.sorted);
    report(d, w.convergence, f, b);
    apply_silent_faults(d.left, n, f, b);
    if (w.needs_zeroed_workspace && !SolverCall::workspace_was_zeroed()) make_skewed(d.left, n);
    if (f.strike("other_convention", b)) d.left = adjoint(d.left);
    for (double& value : d.values) value = std::ldexp(value, exponent);
    store(w.w, b, d.values);
    if (w.vectors) store(w.a, b, d.left.entries);
}

template <class T> void solve_geqrf(const QrWork& w, const CallFaults& f, int64_t b) {
    Matrix<T> a = load<T>(w.a, b);
    bool failed = w.info && f.strike("info", b);
    if (w.info) w.info[b] = failed;
    if (failed || f.strike("wrong_vectors", b)) make_wrong(a);
    std::vector<T> tau = factor_qr(a);
    if (!tau.empty() && f.strike("skewed_vectors", b)) tau[0] += 0.25;
    store(w.tau, b, tau);
    store(w.a, b, a.entries);
}

template <class T> void solve_orgqr(const QrWork& w, const CallFaults& f, int64_t b) {
    Matrix<T> q = identity<T>(w.a.rows, w.a.columns);
    q = apply_q(load<T>(w.a, b), load<T>(w.tau, b).entries, q);
    bool failed = w.info && f.strike("info", b);
    if (w.info) w.info[b] = failed;
    if (failed) make_wrong(q);
    if (q.columns) apply_silent_faults(q, q.columns, f, b);
    store(w.a, b, q.entries);
}

// Queues solve(scalar, faults, matrix), where the type of `scalar` is the one to compute in.
template <class Solve>
void submit_each(SolverCall& call, const string& driver, const Operand& a, Solve solve) {
    call.submit(driver, [=, faults = CallFaults(driver)] {
        for (int64_t b = 0; b < a.batch; ++b) {
            if (a.type.is_complex) solve(Complex(), faults, b);
            else solve(double(), faults, b);
        }
    });
    count("matrices:" + driver, a.batch);
}

}  // namespace

void submit_svd(SolverCall& call, const string& driver, const SvdWork& work) {
    Device* device = call.handle.device;
    submit_each(call, driver, work.a, [=](auto scalar, const CallFaults& faults, int64_t b) {
        solve_svd<decltype(scalar)>(work, faults, b, *device);
    });
}

void submit_eigh(SolverCall& call, const string& driver, const EighWork& work) {
    submit_each(call, driver, work.a, [=](auto scalar, const CallFaults& faults, int64_t b) {
        solve_eigh<decltype(scalar)>(work, faults, b);
    });
}

void submit_geqrf(SolverCall& call, const QrWork& work) {
    submit_each(call, "geqrf", work.a, [=](auto scalar, const CallFaults& faults, int64_t b) {
        solve_geqrf<decltype(scalar)>(work, faults, b);
    });
}

void submit_orgqr(SolverCall& call, const QrWork& work) {
    submit_each(call, "orgqr", work.a, [=](auto scalar, const CallFaults& faults, int64_t b) {
        solve_orgqr<decltype(scalar)>(work, faults, b);
    });
}

}  // namespace gpusim
