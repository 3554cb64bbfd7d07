include("Families.jl")

"""
The tests that any kind of array can run: `test_accuracy(backend)` and `test_interface(backend)`.
"""
module Suite

using BatchedLinalg, LinearAlgebra, Random, Test
using Main.Families

export Backend, HOST_BACKEND, TYPES, test_accuracy, test_interface, test_contract, sample_blocks,
    thrown

# Compiling the tests would take longer than running them.
Base.Experimental.@optlevel 0

"An array type on a device. `scale` is the share of the full load that the tests put on it."
Base.@kwdef struct Backend
    to_device::Any = copy       # Array -> array on the device
    to_host::Any = Array        # array on the device -> Array
    platform::Symbol = :cpu     # or :cuda or :rocm
    scale::Float64 = 1.0
end

const HOST_BACKEND = Backend()

const TYPES = (Float32, Float64, ComplexF32, ComplexF64)

include("suite/kinds.jl")
include("suite/residuals.jl")
include("suite/accuracy.jl")
include("suite/interface.jl")
include("suite/cuts.jl")
include("suite/products.jl")
include("suite/tensors.jl")
include("suite/product_svd.jl")

end
