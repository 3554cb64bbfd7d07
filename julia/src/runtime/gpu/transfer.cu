// Copies between strided matrices on the device, as to and from the buffer that travels to the
// host.

// Where the source is smaller than the target, the rest becomes NaN.
struct Transfer {
    Placed source, target;
    Long is_real;
};

KERNEL transfer(const Transfer* transfers, Origins origins) {
    const Transfer& item = transfers[blockIdx.x];
    const View source = item.source.in(origins), target = item.target.in(origins);
    target.each([&](int i, int j) {
        const bool is_inside = i < source.rows && j < source.cols;
        if (item.is_real) {
            *target.address(i, j) = is_inside ? *source.address(i, j) : not_a_number();
        } else {
            target.set(i, j, is_inside ? source(i, j) : from_real(1) * not_a_number());
        }
    });
}
