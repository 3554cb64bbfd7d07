"""
Zygote gathers the gradient of any dictionary that is indexed in a `Dict`, before it asks
ChainRules. That cannot be added to the tangent of a `BlockTensor`'s `data`, so reading goes by
`block_at`, whose rule gives such a tangent.
"""
module BatchedLinalgZygoteRulesExt

using BatchedLinalg: BlockTensor, block_or
using ZygoteRules: ZygoteRules, AContext

indexed(tensor, key) = block_or(() -> throw(KeyError(key)), tensor, key)
block_or_value(tensor, key, default) = block_or(() -> default, tensor, key)

ZygoteRules._pullback(context::AContext, ::typeof(getindex), tensor::BlockTensor, key) =
    ZygoteRules._pullback(context, indexed, tensor, key)

ZygoteRules._pullback(context::AContext, ::typeof(get), tensor::BlockTensor, key, default) =
    ZygoteRules._pullback(context, block_or_value, tensor, key, default)

ZygoteRules._pullback(context::AContext, ::typeof(get), default::Base.Callable,
    tensor::BlockTensor, key) = ZygoteRules._pullback(context, block_or, default, tensor, key)

end
