"""
The weights that take each tuple of `terms` to its time, to two digits. It is least squares on the
relative error, dropping terms until no weight is negative.
"""
function fit_weights(terms, times)
    matrix = stack(row ./ time for (row, time) in zip(terms, times); dims=1)
    used = collect(axes(matrix, 2))
    while true
        weights = zeros(size(matrix, 2))
        weights[used] = matrix[:, used] \ ones(length(times))
        all(>=(0), weights) && return Tuple(round.(weights; sigdigits=2))
        filter!(!=(argmin(weights)), used)
    end
end
