"Keep LLVM from unrolling or vectorizing an innermost loop that is short, strided or SIMD already."
macro plain(loop)
    hints = (Symbol("llvm.loop.unroll.disable"),), (Symbol("llvm.loop.vectorize.width"), 1),
        (Symbol("llvm.loop.interleave.count"), 1)
    push!(loop.args[2].args, Expr(:loopinfo, hints...))
    return esc(loop)
end
