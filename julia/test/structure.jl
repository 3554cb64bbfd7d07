# The layers: each submodule imports by name, and only from those that are loaded before it.

using BatchedLinalg, Test

const LAYERS = [:Jobs, :Kernels, :CpuRuntime, :GpuRuntime, :Factorizations, :Truncations, :Svd]

"`parent` and all modules in it."
function modules_in(parent::Module)
    children = [getfield(parent, name) for name in names(parent; all=true)
                if isdefined(parent, name) && getfield(parent, name) isa Module]
    filter!(child -> child !== parent && parentmodule(child) === parent, children)
    return [parent; mapreduce(modules_in, vcat, children; init=Module[])]
end

const MODULES = modules_in(BatchedLinalg)

"The other operations share one level, so none of them may use another."
function level(own::Module)
    nameof(own) in LAYERS && return findfirst(==(nameof(own)), LAYERS)
    parentmodule(own) === BatchedLinalg.Operations && return length(LAYERS) + 1
    return length(LAYERS) + 1 + findfirst(==(nameof(own)), (:Operations, :CApi, :XlaBinding,
        :PythonBinding, :BatchedLinalg))
end

globals_in(x::GlobalRef) = [x]
globals_in(x::Expr) = mapreduce(globals_in, vcat, x.args; init=GlobalRef[])
globals_in(x::Core.ReturnNode) = isdefined(x, :val) ? globals_in(x.val) : GlobalRef[]
globals_in(x::Core.GotoIfNot) = globals_in(x.cond)
globals_in(_) = GlobalRef[]

"All methods of the package, closures included."
function package_methods()
    methods_found = Set{Method}()
    for own in MODULES, name in names(own; all=true, imported=true)
        value = isdefined(own, name) ? getfield(own, name) : nothing
        value isa Union{Function,Type} && union!(methods_found, methods(value))
        value isa Type && value <: Function && union!(methods_found,
            match.method for match in Base._methods_by_ftype(Tuple{value,Vararg{Any}}, -1,
                Base.get_world_counter()))
    end
    return filter(method -> method.module in MODULES && !isdefined(method, :generator),
        collect(methods_found))
end

globals_in(method::Method) =
    mapreduce(globals_in, vcat, Base.uncompressed_ir(method).code; init=GlobalRef[])

# A name that was not imported would otherwise fail only on the path that uses it.
@testset "every name is defined" begin
    used = unique(mapreduce(globals_in, vcat, package_methods()))
    @test length(used) > 1000
    @test filter(x -> !isdefined(x.mod, x.name) && !startswith(string(x.name), '#'), used) == []
end

# A closure boxes a variable that is assigned twice. That allocates, and dispatches dynamically.
@testset "no variable is boxed below the Julia binding" begin
    boxes(method) = GlobalRef(Core, :Box) in globals_in(method)
    @test filter(method -> method.module !== BatchedLinalg && boxes(method), package_methods()) == []
end

@testset "$(nameof(own)) imports by name, and from below" for own in MODULES
    own === BatchedLinalg || @test names(own) ⊆ [nameof(own)]
    imported = filter(name -> isdefined(own, name) && !(getfield(own, name) isa Module),
        names(own; all=true, imported=true))
    owners = intersect(MODULES, Base.binding_module(own, name) for name in imported)
    @test filter(other -> other !== own && level(other) >= level(own), owners) == []
end
