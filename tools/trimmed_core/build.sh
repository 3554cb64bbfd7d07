#!/bin/sh
# Builds the core with `juliac --trim` into one archive of about 40 MB, for GPU machines that have
# no Julia. Needs Julia 1.12 on x86-64 Linux, cc, strip and xz. The build fails on any dynamic
# dispatch behind the entry points. CONTRIBUTING.md says how to use the archive.
#
#     tools/trimmed_core/build.sh ARCHIVE.tar.xz [CPU_TARGET]
set -eu
archive=$1 target=${2:-haswell} julia=${JULIA:-julia}
prefix=$("$julia" --startup-file=no -e 'print(dirname(Sys.BINDIR))')
here=$(cd "$(dirname "$0")" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/lib/julia" "$stage/bin"

# juliac.jl itself would call Pkg, which asks the registry.
OPENBLAS_NUM_THREADS=1 "$julia" --startup-file=no --cpu-target="$target" \
    --sysimage="$prefix/lib/julia/sys.so" --output-o "$stage/core.a" \
    --output-incremental=no --strip-ir --strip-metadata --experimental --trim=safe \
    "$prefix/share/julia/juliac/juliac-buildscript.jl" "$here/entry.jl" --output-lib true
cc -shared -o "$stage/lib/core.so" -Wl,--whole-archive "$stage/core.a" -Wl,--no-whole-archive \
    -L"$prefix/lib" -L"$prefix/lib/julia" -ljulia -ljulia-internal \
    -Wl,-rpath,'$ORIGIN' -Wl,-rpath,'$ORIGIN/julia'
rm "$stage/core.a"

# Julia's runtime, without its code generator, under every name that it goes by.
runtime="julia julia-internal blastrampoline openblas openlibm gmp mpfr pcre2-8 gfortran quadmath
    gomp gcc_s stdc++ atomic unwind z utf8proc"
for folder in lib lib/julia; do
    for name in $runtime; do
        for file in "$prefix/$folder/lib$name".so* "$prefix/$folder/lib$name"[0-9p]*.so*; do
            [ ! -e "$file" ] || cp -P "$file" "$stage/$folder/"
        done
    done
done
find "$stage" -type f -name '*julia*' -exec strip {} +
tar -C "$stage" -cf - . | xz -2 -T0 > "$archive"
