import pytest
import torch


@pytest.fixture(autouse=True)
def seeded_torch_on_one_thread():
    """gradcheck draws from torch's generator, and idle workers spin beside tensors this small."""
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
