import pytest

jax = pytest.importorskip("jax")

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 4)
# Each program runs once, so these tests spend their time compiling.
jax.config.update("jax_disable_most_optimizations", True)
