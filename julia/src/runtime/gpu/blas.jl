# The vendors' gemm. cuBLAS and rocBLAS take the same arguments.

"What NVIDIA advises for an H100. With workspace of its own, a call leaves none in use by a handle."
const BLAS_WORKSPACE_BYTES = 32 << 20

"The leading dimension of `X` if BLAS can read it as a column-major matrix, and else 0."
function leading_dimension(X::View, element::Int)
    leading, rest = X.cols == 1 ? (X.rows, 0) : divrem(X.col_stride, element)
    fits = (X.rows == 1 || X.row_stride == element) && rest == 0 && UInt(X.data) % element == 0
    return fits && X.rows <= leading && max(leading, X.cols) < 2^31 ? leading : 0
end

"A factor as BLAS takes it. Its `form` is 0 as it lies, 1 for the transpose and 2 for the adjoint."
function blas_factor(X::View, conjugates::Bool, dtype::DType)
    is_adjoint = conjugates && is_complex(dtype)
    leading = leading_dimension(X, element_bytes(dtype))
    leading > 0 && !is_adjoint && return (; form=0, X.data, leading)
    return (; form=1 + is_adjoint, X.data,
        leading=leading_dimension(transpose(X), element_bytes(dtype)))
end

"The arguments for C = A B, or for its transpose if C is not column-major."
function gemm_arguments(A::View, B::View, C::View, conjugates::NTuple{2,Bool}, dtype::DType)
    if leading_dimension(C, element_bytes(dtype)) == 0
        A, B, C, conjugates = transpose(B), transpose(A), transpose(C), reverse(conjugates)
    end
    return (; a=blas_factor(A, conjugates[1], dtype), b=blas_factor(B, conjugates[2], dtype), C,
        depth=A.cols, leading=leading_dimension(C, element_bytes(dtype)))
end

fits_gemm((; a, b, depth, leading)) = min(a.leading, b.leading, depth, leading) > 0

check_blas(gpu::Gpu, status::Cint) =
    check_status(status, vendor(gpu).blas, vendor(gpu).blas_out_of_memory, "failed")

"Lend `f` a handle on the queue's stream, with the GPU current."
@inline function with_blas_handle(f::F, queue::Queue, workspace::DevicePointer) where {F}
    (; gpu), names = queue, vendor(queue.gpu)
    handle = take_blas(queue)
    on_gpu(gpu) do
        try
            check_blas(gpu,
                call_named(gpu.blas, names.set_blas_stream, handle, queue.caller.stream))
            check_blas(gpu, call_named(gpu.blas, names.set_blas_workspace, handle, workspace,
                Wide(BLAS_WORKSPACE_BYTES)))
            f(handle)
        finally
            exclusively(() -> push!(gpu.idle_blas, handle), gpu.lock)
        end
    end
    return nothing
end

function take_blas(queue::Queue)
    gpu = queue.gpu
    idle = exclusively(() -> isempty(gpu.idle_blas) ? C_NULL : pop!(gpu.idle_blas), gpu.lock)
    idle == C_NULL || return idle
    refuse_capture(queue, MUST_SET_UP)
    ask(queue.caller, LOAD_SOLVER)  # which brings its BLAS along
    gpu.blas == C_NULL && (gpu.blas = find_library(vendor(gpu).blas, vendor(gpu).solver))
    return on_gpu(() -> create_blas_handle(gpu), gpu)
end

"rocBLAS 4 adds with atomics unless it is told not to, and then bits differ from run to run."
function create_blas_handle(gpu::Gpu)
    handle, not_allowed = Ref{Ptr{Cvoid}}(C_NULL), 0
    check_blas(gpu, call_named(gpu.blas, vendor(gpu).create_blas, handle))
    gpu.platform == ROCM &&
        check_blas(gpu, call_named(gpu.blas, "rocblas_set_atomics_mode", handle[], not_allowed))
    return handle[]
end

"Queue C = α A B + β C, with `arguments` that `fits_gemm`."
function gemm((; gpu, dtype)::Queue, handle::Ptr{Cvoid}, arguments, α::ComplexF64, β::ComplexF64)
    (; a, b, C, depth, leading), (prefix, letters, name) = arguments, vendor(gpu).gemm
    routine = find_symbol(gpu.blas, prefix, letters[Int(dtype)+1], name, "")
    code = vendor(gpu).no_transpose
    # A real routine reads only the first part of a factor.
    @inline run(T) = call_c(routine, handle, code + a.form, code + b.form, C.rows, C.cols, depth,
        Ref(T(α)), a.data, a.leading, b.data, b.leading, Ref(T(β)), C.data, leading)
    check_blas(gpu, real_dtype(dtype) == FLOAT32 ? run(ComplexF32) : run(ComplexF64))
end
