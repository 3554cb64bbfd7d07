# The numbers of costs.jl, and the timings that they rest on. `python -m benchmarks.gpu_publish`
# writes this file anew from a run of `python -m benchmarks.gpu`.
#
# These are from one NVIDIA H200 with 16 Xeon cores, at commit e32a71b: the SVD with vectors, end to
# end from Python, in ms. Not timed, and so estimates: `trip`, `values`, `eigh`, `qr`, and block
# Jacobi, which therefore has to beat the best other way by `blocked_margin`.
#
#   blocks                      our kernel   gesvdj   gesvd   host
#   4096 of 8×8                       1.06      4.6           4.14
#   4096 of 16×16                     1.61      7.7           10.3
#   100 of 32×32                     0.447    0.584     207   2.13
#   4096 of 32×32                     3.67     11.8           80.9
#   4096 of 32×32, float32            2.41     5.75           41.8
#   4096 of 32×32, complex128         4.76     23.6            145
#   256 of 64×64                      1.56      390    1140   12.5
#   one of 150×150                             6.13    20.7   4.09
#   one of 300×300                             16.7    36.8   15.1
#   one of 600×600                             46.4      92    116

const GPU_COSTS = (
    busy=(3000.0, 25.0, 0.75),
    latency=(4400.0, 56.0),
    vendor=(28000.0, 90.0, 1.0),
    trip=(100000.0, 0.05),
    host_slowdown=2.2,
    blocked_slowdown=1.0,
    blocked_margin=2.0,
    single=0.65,
    complex=1.8,
    values=0.6,
    eigh=(kernel=1.0, vendor=0.4),
    qr=(kernel=0.15, vendor=0.15),
)
