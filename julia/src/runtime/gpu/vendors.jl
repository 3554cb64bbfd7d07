# The names by which the vendors differ, NVIDIA's and then AMD's. A pair takes the same arguments.

const VENDOR_NAMES = (
    runtime=(LibraryName("libcuda", [".1"]), LibraryName("libamdhip64", [".7", ".6", ""])),
    compiler=(
        LibraryName("libnvrtc", [".13", ".12", ".11.2", ""], "cuda_nvrtc", [".11.2", ".12", ".13"]),
        LibraryName("libhiprtc", [".7", ".6", ""])),
    solver=(LibraryName("libcusolver", [".12", ".11", ""], "cusolver", [".11", ".11", ".12"]),
        LibraryName("librocsolver", [".0", ""])),
    blas=(LibraryName("libcublas", [".13", ".12", ".11", ""], "cublas", [".11", ".12", ".13"]),
        LibraryName("librocblas", [".5", ".4", ""])),
    load_module=("cuModuleLoadData", "hipModuleLoadData"),
    get_kernel=("cuModuleGetFunction", "hipModuleGetFunction"),
    launch=("cuLaunchKernel", "hipModuleLaunchKernel"),
    upload=("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"),
    download=("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync"),
    fill_bytes=("cuMemsetD8Async", "hipMemsetD8Async"),
    wait=("cuStreamSynchronize", "hipStreamSynchronize"),
    is_capturing=("cuStreamIsCapturing", "hipStreamIsCapturing"),
    create_event=("cuEventCreate", "hipEventCreateWithFlags"),
    record_event=("cuEventRecord", "hipEventRecord"),
    wait_for_event=("cuEventSynchronize", "hipEventSynchronize"),
    follow_event=("cuStreamWaitEvent", "hipStreamWaitEvent"),
    allocate=("cuMemAlloc_v2", "hipMalloc"),
    allocate_pinned=("cuMemHostAlloc", "hipHostMalloc"),
    free_pinned=("cuMemFreeHost", "hipHostFree"),
    processors=(16, 63),
    attribute=("cuDeviceGetAttribute", "hipDeviceGetAttribute"),
    create_program=("nvrtcCreateProgram", "hiprtcCreateProgram"),
    compile_program=("nvrtcCompileProgram", "hiprtcCompileProgram"),
    log_size=("nvrtcGetProgramLogSize", "hiprtcGetProgramLogSize"),
    log=("nvrtcGetProgramLog", "hiprtcGetProgramLog"),
    code_size=("nvrtcGetCUBINSize", "hiprtcGetCodeSize"),
    code=("nvrtcGetCUBIN", "hiprtcGetCode"),
    destroy_program=("nvrtcDestroyProgram", "hiprtcDestroyProgram"),
    set_stream=("cusolverDnSetStream", "rocblas_set_stream"),
    create_blas=("cublasCreate_v2", "rocblas_create_handle"),
    set_blas_stream=("cublasSetStream_v2", "rocblas_set_stream"),
    set_blas_workspace=("cublasSetWorkspace_v2", "rocblas_set_workspace"),
    gemm=(("cublas", "SDCZ", "gemm_v2"), ("rocblas_", "sdcz", "gemm")),
    no_transpose=(0, 111),  # the codes for the transpose and the adjoint follow
    blas_out_of_memory=(3, 5),
    solver_out_of_memory=(2, 5),
    warp=(32, 64))  # thread blocks are multiples of this; AMD's warps have 64 threads, or 32

const VENDORS = [map(first, VENDOR_NAMES), map(last, VENDOR_NAMES)]

vendor(platform::Platform) = VENDORS[platform == CUDA ? 1 : 2]
